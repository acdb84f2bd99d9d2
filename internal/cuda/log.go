package cuda

import (
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/octane/octane/internal/graph"
)

// logTactics appends a layer's candidates to the file that OCTANE_TACTIC_LOG names, or "-" for standard error.
// It is for those who improve the cost models. A candidate without a time gave a wrong result.
func logTactics(ch *choice) {
	path := os.Getenv("OCTANE_TACTIC_LOG")
	if path == "" {
		return
	}
	var text strings.Builder
	step := ch.step
	fmt.Fprintf(&text, "%s %q", graph.OpName(step.Op), step.Name)
	for _, v := range step.In[:min(2, len(step.In))] {
		fmt.Fprintf(&text, " %v %v", v.DType, v.Shape)
	}
	fmt.Fprintf(&text, " -> %v %v, %d operands, %d bytes, %d multiply-adds\n",
		step.Out[0].DType, step.Out[0].Shape, len(step.Operands), step.Traffic(), step.MultiplyAdds())
	for _, a := range ch.tried {
		measured := "WRONG"
		if t, ok := ch.times[a]; ok {
			measured = fmt.Sprintf("%.2f", t.Seconds()*1e6)
		}
		fmt.Fprintf(&text, "\t%s\testimated %.2f\tmeasured %s\n", a.tactic.Name, a.tactic.Cost, measured)
	}
	var log io.Writer = os.Stderr
	if path != "-" {
		if file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666); err == nil {
			defer file.Close()
			log = file
		}
	}
	fmt.Fprint(log, text.String())
}
