package target

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"
)

// Withheld stands in for a value that may be secret.
const Withheld = "(withheld)"

// secret reports whether the value of a dotted key may hold a secret.
func secret(key string) bool {
	top, _, _ := strings.Cut(key, ".")
	top = foldKey(top)
	return top == "env" || top == "workload" || top == "daemon" || top == "commands"
}

var userInfo = regexp.MustCompile(`://.*@`)

func withoutUserInfo(address string) string {
	return userInfo.ReplaceAllString(address, "://"+Withheld+"@")
}

// Settings returns the effective settings by dotted key, fit for a report. The values of env are
// withheld. So are scripts, but each has a short digest, by which reports can tell that it changed.
func (t Target) Settings() map[string]string {
	settings := map[string]string{"expect": cmp.Or(join(t.Expect), "none")}
	for _, w := range t.Waivers {
		settings["waivers."+w.Check] = "until " + w.Expires.Format(time.DateOnly)
	}
	t.show(settings, "", reflect.ValueOf(t))
	return settings
}

// show adds the single values at and below a dotted key.
func (t Target) show(settings map[string]string, key string, v reflect.Value) {
	if takers := takers(key); len(takers) > 0 && !slices.Contains(takers, t.Provider) {
		return
	}
	below := strings.TrimPrefix(key+".", ".")
	switch {
	case v.Kind() == reflect.Struct:
		for field, inner := range v.Fields() {
			if name, _, _ := strings.Cut(field.Tag.Get("yaml"), ","); field.IsExported() && name != "-" {
				t.show(settings, below+cmp.Or(name, strings.ToLower(field.Name)), inner)
			}
		}
	case v.Kind() == reflect.Map:
		for name, inner := range v.Seq2() {
			t.show(settings, below+fmt.Sprint(name), inner)
		}
	case strings.HasPrefix(key, "env."):
		settings[key] = Withheld
	case v.Kind() == reflect.Slice || fmt.Sprint(v) == "" || (key == "workload.port" || key == "network.vsock") && v.IsZero():
	case secret(key) && v.Kind() == reflect.String:
		sum := sha256.Sum256([]byte(v.String()))
		settings[key] = fmt.Sprintf("%s sha256:%x", Withheld, sum[:4])
	default:
		settings[key] = withoutUserInfo(fmt.Sprint(v))
	}
}

// Origin returns what Load was given, fit for a command in a report: the values of overrides that
// may be secret are withheld.
func (t Target) Origin() (nameOrPath string, sets []string) {
	for _, set := range t.sets {
		if key, _, _ := strings.Cut(set, "="); secret(key) {
			set = key + "=" + Withheld
		}
		sets = append(sets, withoutUserInfo(set))
	}
	return t.source, sets
}
