package target

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v3"

	"github.com/wakeproof/wakeproof/providers/backends"
)

const schemaFile = "../../docs/schema/target.schema.json"

// listed returns the choices that the parser's refusal of text names.
func listed(t *testing.T, text string) []string {
	t.Helper()
	_, err := loadText(text)
	if err == nil {
		t.Fatalf("%q was accepted", text)
	}
	match := regexp.MustCompile(`(?:keys here are|expected one of) (.*?)(?:, not .*)?$`).FindStringSubmatch(err.Error())
	if match == nil {
		t.Fatalf("%q: no choices in %q", text, err)
	}
	return slices.Sorted(strings.SplitSeq(match[1], ", "))
}

func TestSchemaHasTheParsersKeysAndChoices(t *testing.T) {
	type node struct {
		Properties, DependentSchemas map[string]node
		Defs                         map[string]node `json:"$defs"`
		Items                        *node
		Enum                         []string
	}
	var schema node
	if data, err := os.ReadFile(schemaFile); err != nil || json.Unmarshal(data, &schema) != nil {
		t.Fatalf("reading the schema: %v", err)
	}
	same := func(what string, inSchema, inParser []string) {
		t.Helper()
		if slices.Sort(inSchema); !slices.Equal(inSchema, inParser) {
			t.Errorf("%s: the schema has %v, and the parser %v", what, inSchema, inParser)
		}
	}
	same("keys", slices.Collect(maps.Keys(schema.Properties)), listed(t, "x: y"))
	same("expect", schema.Defs["capability"].Enum, listed(t, "provider: qemu\nexpect: x"))
	manual, err := os.ReadFile("../../docs/targets.md")
	if err != nil {
		t.Fatal(err)
	}
	for name := range format(backends.Descriptor{}) {
		kinds := strings.Fields(strings.ReplaceAll(join(takers(name)), ",", ""))
		start := "provider: " + append(kinds, "qemu")[0] + "\n"
		if slices.Contains(kinds, "command") {
			kinds = append(kinds, "criu", "gvisor")
		}
		same(name+"'s providers", schema.DependentSchemas[name].Properties["provider"].Enum, slices.Sorted(slices.Values(kinds)))
		property := schema.Properties[name]
		if property.Items != nil {
			property = *property.Items
		}
		switch {
		case name == "provider":
			same(name, property.Enum, listed(t, "provider: x"))
		case property.Enum != nil:
			same(name, property.Enum, listed(t, start+name+": x"))
		case property.Properties != nil:
			same(name, slices.Collect(maps.Keys(property.Properties)), listed(t, start+name+": {x: y}"))
		}
		if !strings.Contains(string(manual), "`"+name+"`") {
			t.Errorf("docs/targets.md does not mention %s", name)
		}
	}
}

func TestSchemaAndParserAgreeOnFiles(t *testing.T) {
	schema, err := jsonschema.NewCompiler().Compile(schemaFile)
	if err != nil {
		t.Fatal(err)
	}
	valid := map[string]bool{}
	for _, pattern := range []string{"../backends/targets/*.yaml", "testdata/*.yaml", "../../docs/examples/*.yaml", "../../docs/examples/*/*.yaml"} {
		paths, _ := filepath.Glob(pattern)
		if len(paths) == 0 {
			t.Errorf("nothing matches %s", pattern)
		}
		for _, path := range paths {
			data, _ := os.ReadFile(path)
			valid[string(data)] = true
		}
	}
	manual, _ := os.ReadFile("../../docs/targets.md")
	for _, block := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(string(manual), -1) {
		valid[block[1]] = true
	}
	for _, line := range []string{
		"memory: 512", "cpus: 0", "cpus: 256", "timeout: 30", "restore: eager", "env: {A-B: c}", "sha256: {image: abc}", "helper: ''",
		"budgets: {resume: {}}", "budgets: {resume: {p100: 1s}}", "waivers: [{check: a}]", "expect: [speed]",
	} {
		valid["provider: qemu\n"+line] = false
	}
	valid["provider: command"] = false

	for text, want := range valid {
		var doc any
		// To JSON, a date is a string.
		if err := yaml.Unmarshal([]byte(regexp.MustCompile(`expires: (\S+)`).ReplaceAllString(text, `expires: "$1"`)), &doc); err != nil {
			t.Fatal(err)
		}
		_, parserErr := loadText(text)
		if schemaErr := schema.Validate(doc); (parserErr == nil) != want || (schemaErr == nil) != want {
			t.Errorf("%.80q: want valid=%v; parser: %v; schema: %v", text, want, parserErr, schemaErr)
		}
	}
}
