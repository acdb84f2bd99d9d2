package graph

import (
	"encoding/json"
	"fmt"
	"strings"
)

// String lists the graph one node to a line, the same way every time.
func (g *Graph) String() string {
	var text strings.Builder
	numbers := map[*Value]int{}
	refer := func(v *Value) string {
		if v.Const != nil {
			return "<" + v.String() + ">"
		}
		return fmt.Sprint("%", numbers[v])
	}
	define := func(v *Value) string {
		if v.Const != nil {
			return "_"
		}
		numbers[v] = len(numbers)
		return refer(v) + " " + v.String()
	}
	list := func(values []*Value, show func(*Value) string) string {
		words := make([]string, len(values))
		for i, v := range values {
			words[i] = show(v)
		}
		return strings.Join(words, ", ")
	}
	for _, in := range g.Inputs {
		fmt.Fprintf(&text, "%s = input %q\n", define(in.Value), in.Name)
	}
	for _, node := range g.Nodes {
		attributes, _ := json.Marshal(node.Op) // attributes that have no text form are left out
		fmt.Fprintf(&text, "%s = %s(%s) %s\n",
			list(node.Outputs, define), OpName(node.Op), list(node.Inputs, refer), attributes)
	}
	for _, out := range g.Outputs {
		fmt.Fprintf(&text, "output %q = %s\n", out.Name, refer(out.Value))
	}
	return text.String()
}
