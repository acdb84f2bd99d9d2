package caffe

import (
	"slices"
	"strconv"
	"strings"

	"github.com/octane/octane/internal/compose"
)

// params reads the fields of a message, and remembers which. Its errors unwind to graph.Build.
type params struct {
	b      *compose.Builder
	name   string
	fields []field
	read   map[string]bool
	opened []*params
}

func newParams(b *compose.Builder, f field) *params {
	return &params{b: b, name: f.name, fields: f.fields, read: map[string]bool{}}
}

func (p *params) has(name string) bool {
	return slices.ContainsFunc(p.fields, func(f field) bool { return f.name == name })
}

func (p *params) ignore(names ...string) {
	for _, name := range names {
		p.read[name] = true
	}
}

// list converts each value of a repeated field.
func list[T any](p *params, name, kind string, convert func(field) (T, bool)) []T {
	p.ignore(name)
	var values []T
	for _, f := range p.fields {
		if f.name != name {
			continue
		}
		value, ok := convert(f)
		if !ok {
			p.b.Failf("line %d: %s must be %s", f.line, name, kind)
		}
		values = append(values, value)
	}
	return values
}

func one[T any](p *params, name string, values []T, absent T) T {
	if len(values) > 1 {
		p.b.Failf("%s is given %d times in %s", name, len(values), p.name)
	}
	return append(values, absent)[0]
}

func (p *params) texts(name string) []string {
	return list(p, name, "a string", func(f field) (string, bool) { return f.value, !f.isMessage })
}

func (p *params) ints(name string) []int {
	return list(p, name, "a 32-bit integer", func(f field) (int, bool) {
		n, err := strconv.ParseInt(f.value, 0, 32)
		return int(n), err == nil
	})
}

func (p *params) floats(name string) []float64 {
	return list(p, name, "a number", func(f field) (float64, bool) { return parseFloat(f.value) })
}

func parseFloat(text string) (float64, bool) {
	x, err := strconv.ParseFloat(text, 32)
	if err != nil {
		x, err = strconv.ParseFloat(strings.TrimSuffix(strings.ToLower(text), "f"), 32)
	}
	return x, err == nil
}

func (p *params) messages(name string) []*params {
	found := list(p, name, "a message in braces", func(f field) (*params, bool) { return newParams(p.b, f), f.isMessage })
	p.opened = append(p.opened, found...)
	return found
}

func (p *params) text(name string) string { return one(p, name, p.texts(name), "") }

func (p *params) int(name string, absent int) int { return one(p, name, p.ints(name), absent) }

func (p *params) float(name string, absent float64) float64 {
	return one(p, name, p.floats(name), absent)
}

// positive reads an integer that must be above zero. With an absent value of zero it must be given.
func (p *params) positive(name string, absent int) int {
	n := p.int(name, absent)
	if n < 1 {
		p.b.Failf("%s needs a %s above zero", p.name, name)
	}
	return n
}

func (p *params) bool(name string, absent bool) bool {
	return one(p, name, list(p, name, "true or false", func(f field) (bool, bool) {
		value, err := strconv.ParseBool(f.value)
		return value, err == nil
	}), absent)
}

// choice reads an enumeration, whose names are listed by their numbers.
func (p *params) choice(name, absent string, names ...string) string {
	kind := "one of " + strings.TrimPrefix(strings.Join(names, ", "), ", ")
	return one(p, name, list(p, name, kind, func(f field) (string, bool) {
		if number, err := strconv.Atoi(f.value); err == nil && number >= 0 && number < len(names) {
			f.value = names[number]
		}
		return f.value, f.value != "" && slices.Contains(names, f.value)
	}), absent)
}

// message gives an empty one if the field is absent.
func (p *params) message(name string) *params {
	return one(p, name, p.messages(name), newParams(p.b, field{name: name}))
}

// checkRead refuses a field that nothing has read, since the network may compute something else because of it.
func (p *params) checkRead() {
	for _, f := range p.fields {
		forTraining := strings.HasSuffix(f.name, "filler") || f.name == "engine"
		forOtherLayers := strings.HasSuffix(f.name, "_param") && strings.HasPrefix(p.name, "layer")
		if !p.read[f.name] && !forTraining && !forOtherLayers {
			p.b.Failf("line %d: the field %q of %s is not supported", f.line, f.name, p.name)
		}
	}
	for _, inner := range p.opened {
		inner.checkRead()
	}
}
