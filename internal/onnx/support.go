package onnx

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/octane/octane/internal/onnx/pb"
	"github.com/octane/octane/internal/ops"
)

// maxOpset is the newest opset of the default domain whose operators are known.
const maxOpset = 29

type operatorID struct{ domain, name, overload string }

func idOf(n *pb.Node) operatorID { return operatorID{canonical(n.Domain), n.OpType, n.Overload} }

func (id operatorID) String() string {
	if id.domain == "" {
		return id.name
	}
	return id.domain + "." + id.name
}

func canonical(domain string) string {
	if domain == "ai.onnx" {
		return ""
	}
	return domain
}

func opsetsOf(imports []*pb.Opset) map[string]int {
	versions := map[string]int{}
	for _, opset := range imports {
		versions[canonical(opset.Domain)] = int(opset.Version)
	}
	return versions
}

// translatorOf finds an operator. TensorRT's plugins are known by name alone, since exporters put them in any domain.
func translatorOf(id operatorID) translator {
	if (ops.Custom{Name: id.String()}).Definition() != nil {
		return custom
	}
	if strings.HasSuffix(id.name, "_TRT") {
		return translators[id.name]
	}
	return translators[id.String()]
}

// checkSupport names every operator among the nodes, their subgraphs and their functions that has no translation.
func (im *importer) checkSupport(nodes []*pb.Node, opsets map[string]int) error {
	missing, visited := map[string][]*pb.Node{}, map[*pb.Function]bool{}
	for pending := slices.Clone(nodes); len(pending) > 0; pending = pending[1:] {
		n := pending[0]
		id := idOf(n)
		switch f := im.functions[id]; {
		case f != nil && !visited[f]:
			visited[f], pending = true, append(pending, f.Nodes...)
		case f == nil && translatorOf(id) == nil:
			missing[id.String()] = append(missing[id.String()], n)
		}
		for _, g := range subgraphs(n) {
			pending = append(pending, g.Nodes...)
		}
	}
	if version := opsets[""]; version > maxOpset {
		return fmt.Errorf("the model has opset %d, but the newest supported is %d", version, maxOpset)
	}
	if len(missing) == 0 {
		return nil
	}
	var list []string
	for _, name := range slices.Sorted(maps.Keys(missing)) {
		first := missing[name][0]
		where := fmt.Sprintf("node %q", cmp.Or(append([]string{first.Name}, first.Outputs...)...))
		if more := len(missing[name]) - 1; more > 0 {
			where += fmt.Sprintf(" and %d more", more)
		}
		list = append(list, fmt.Sprintf("%s (%s)", name, where))
	}
	return fmt.Errorf("unsupported operators: %s", strings.Join(list, ", "))
}
