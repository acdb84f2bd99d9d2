package main

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"github.com/octane/octane/npy"
)

func TestCompare(t *testing.T) {
	inExample(t)
	writeFile(t, "<i>.onnx", must(os.ReadFile("model.onnx")))
	succeed(t, "build model.onnx -o a.engine --calib calib.npz")
	checkMatch(t, succeed(t, "compare <i>.onnx a.engine test.npz --top 2 --html a.html"),
		`(?s)^error +own error.*\n0\.0\d+ .*\nand \d+ more.*"scores": error 0\.0`)
	page := must(os.ReadFile("a.html"))
	for _, part := range []string{"&lt;i&gt;.onnx", "<circle", "<polygon", `class="clip"`, `class="bar"`} {
		if !bytes.Contains(page, []byte(part)) {
			t.Errorf("the page lacks %s", part)
		}
	}
	for _, part := range []string{"<i>", "<script", "src=", "ZgotmplZ", "NaN"} {
		if bytes.Contains(page, []byte(part)) {
			t.Errorf("the page has %s", part)
		}
	}

	succeed(t, "build model.onnx -o float.engine")
	for _, x := range succeedJSON[comparison](t, "compare model.onnx float.engine test.npz").Tensors {
		if x.Error > 1e-5 {
			t.Errorf("in FP32, %s has an error of %g", x.Layer, x.Error)
		}
	}
	if status, _, stderr := invoke(t.Context(), "compare a.engine model.onnx test.npz"); status != statusFailed || !strings.Contains(stderr, "give the model first") {
		t.Errorf("swapped arguments give status %d: %s", status, stderr)
	}
}

func TestExportedModelRunsInInt8(t *testing.T) {
	inExample(t)
	succeed(t, "build model.onnx -o a.engine --calib calib.npz")
	succeed(t, "export a.engine -o qdq.onnx")
	succeed(t, "build qdq.onnx -o b.engine")
	succeed(t, "run a.engine test.npz -o a.npz")
	succeed(t, "run b.engine test.npz -o b.npz")
	if d := relativeDifference(must(npy.Load("b.npz"))["scores"], must(npy.Load("a.npz"))["scores"]); !(d < 0.01) {
		t.Errorf("the export is %v of the range away", d)
	}
	if got := succeedJSON[network](t, "inspect b.engine"); got.Report.Int8Share != 1 {
		t.Errorf("the report is %v", got.Report)
	}
}
