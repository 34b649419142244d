package reports

import (
	"bytes"
	"encoding/json"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/invopop/jsonschema"
	validator "github.com/santhosh-tekuri/jsonschema/v6"
)

const schemaPath = "../docs/schema/report.schema.json"

func TestThePublishedSchemaIsTheModels(t *testing.T) {
	enums := map[reflect.Type][]any{
		reflect.TypeFor[Verdict](): {Pass, Fail, Inconclusive, NotApplicable},
		// It is empty in a run that ended before the helper described itself.
		reflect.TypeFor[Virtualization](): {KVM, KVMOnEmulatedCPU, Emulated, NoVirtualization, ""},
		reflect.TypeFor[Owner]():          {OwnerRuntime, OwnerHelper, OwnerWorkload, OwnerHost, OwnerWakeproof},
		reflect.TypeFor[Subject]():        {JudgedRuntime, JudgedHelper, JudgedBundled},
		reflect.TypeFor[Side]():           {Baseline, Candidate},
		reflect.TypeFor[Change]():         {New, Existing, Fixed},
		reflect.TypeFor[Cache]():          {Cold, Warm},
	}
	reflector := jsonschema.Reflector{Anonymous: true, ExpandedStruct: true, AllowAdditionalProperties: true, Mapper: func(t reflect.Type) *jsonschema.Schema {
		if enums[t] == nil {
			return nil
		}
		return &jsonschema.Schema{Type: "string", Enum: enums[t]}
	}}
	if err := reflector.AddGoComments(reflect.TypeFor[Report]().PkgPath(), "."); err != nil {
		t.Fatal(err)
	}
	schema := reflector.Reflect(&Report{})
	schema.Title = "wakeproof report"
	schema.Properties.Value("format_version").Const = FormatVersion
	data, err := json.MarshalIndent(schema, "", "  ")
	if err != nil {
		t.Fatal(err)
	}
	wantFile(t, schemaPath, string(data)+"\n")
}

func TestSavedReportsMatchTheSchema(t *testing.T) {
	schema, err := validator.NewCompiler().Compile(schemaPath)
	if err != nil {
		t.Fatal(err)
	}
	validate := func(data []byte) error {
		instance, err := validator.UnmarshalJSON(bytes.NewReader(data))
		if err != nil {
			t.Fatal(err)
		}
		return schema.Validate(instance)
	}
	merged, _ := Merge(split(failing(), 2))
	paths := []string{keptReport}
	for _, r := range []*Report{{}, passing(), failing(), comparing(), merged, split(passing(), 2)[0]} {
		dir := t.TempDir()
		if err := r.Save(dir); err != nil {
			t.Fatal(err)
		}
		paths = append(paths, Locate(dir))
	}
	for _, path := range paths {
		data, _ := os.ReadFile(path)
		if err := validate(data); err != nil {
			t.Error(err)
		}
		if validate([]byte(strings.Replace(string(data), `"verdict"`, `"verdict": "fine", "was"`, 1))) == nil {
			t.Error("the schema accepts an unknown verdict")
		}
	}
}
