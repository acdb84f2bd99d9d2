package onnx

import (
	"slices"

	"github.com/octane/octane/internal/onnx/pb"
)

// schedule lists the nodes that the outputs need, in the file's order where that is a valid one.
// The standard demands it, but graph editors often append their nodes.
func (im *importer) schedule(nodes []*pb.Node, outputs []string) []*pb.Node {
	producers := make(map[string]int, len(nodes))
	for i, n := range nodes {
		for _, name := range n.Outputs {
			if _, taken := producers[name]; taken && name != "" {
				im.Failf("two nodes make the tensor %q", name)
			}
			producers[name] = i
		}
	}
	delete(producers, "")
	if len(nodes) > maxNodes {
		im.Failf("the model has more than %d nodes", maxNodes)
	}

	const open, done = 1, 2
	var order []int
	state := make([]uint8, len(nodes))
	var visit func(int)
	need := func(name string) {
		if i, ok := producers[name]; ok {
			visit(i)
		}
	}
	visit = func(i int) {
		switch state[i] {
		case open:
			im.Failf("the graph has a cycle through the tensor %q", nodes[i].Outputs[0])
		case 0:
			state[i] = open
			for _, name := range reads(nodes[i]) {
				need(name)
			}
			state[i], order = done, append(order, i)
		}
	}
	for _, name := range outputs {
		need(name)
	}

	needed := slices.Sorted(slices.Values(order))
	clear(state)
	order = nil
	for _, i := range needed {
		visit(i)
	}
	scheduled := make([]*pb.Node, len(order))
	for at, i := range order {
		scheduled[at] = nodes[i]
	}
	return scheduled
}

// reads lists a node's inputs and what its subgraphs take from outside.
func reads(n *pb.Node) []string {
	list := slices.Clone(n.Inputs)
	for _, g := range subgraphs(n) {
		own, used := map[string]bool{}, names(g.Outputs)
		for _, name := range names(g.Inputs) {
			own[name] = true
		}
		for _, t := range g.Initializers {
			own[t.Name] = true
		}
		for _, inner := range g.Nodes {
			used = append(used, reads(inner)...)
			for _, name := range inner.Outputs {
				own[name] = true
			}
		}
		list = append(list, slices.DeleteFunc(used, func(name string) bool { return own[name] })...)
	}
	return list
}

func subgraphs(n *pb.Node) (graphs []*pb.Graph) {
	for _, a := range n.Attributes {
		if a.Graph != nil {
			graphs = append(graphs, a.Graph)
		}
	}
	return graphs
}
