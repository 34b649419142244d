package reports

import (
	"math"
	"reflect"
	"slices"
)

// Limits on the lists whose length a guest or helper can choose.
const (
	maxSteps  = 32
	maxEvents = 200
	maxRanges = 1000
)

// sanitize bounds a check, in place, before it is kept. Of a long timeline it keeps the end, where the failure is.
func (c *Check) sanitize() {
	if len(c.Events) > maxEvents {
		c.Events = slices.Clone(c.Events[len(c.Events)-maxEvents:])
	}
	if c.Memory != nil && len(c.Memory.Ranges) > maxRanges {
		c.Memory.Ranges = slices.Clone(c.Memory.Ranges[:maxRanges])
	}
	// JSON cannot hold these, and one of them must not cost the whole report.
	c.Measurements = slices.DeleteFunc(c.Measurements, func(m Measurement) bool { return math.IsNaN(m.Value) || math.IsInf(m.Value, 0) })
	sanitizeText(reflect.ValueOf(c))
}

func (s *Sample) sanitize() {
	s.Steps = slices.Clone(s.Steps[:min(len(s.Steps), maxSteps)])
	for i := range s.Steps {
		s.Steps[i].Name = printable(s.Steps[i].Name, 64, false)
	}
}

// sanitizeText bounds every string under v and makes it printable. It walks by reflection so that a
// field added later cannot be forgotten.
func sanitizeText(v reflect.Value) {
	switch v.Kind() {
	case reflect.String:
		if safe := safeLines(v.String()); v.CanSet() && safe != v.String() {
			v.SetString(safe)
		}
	case reflect.Pointer:
		sanitizeText(v.Elem())
	case reflect.Struct:
		for _, field := range v.Fields() {
			if field.CanSet() {
				sanitizeText(field)
			}
		}
	case reflect.Slice:
		for i := range v.Len() {
			sanitizeText(v.Index(i))
		}
	}
}
