package main

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/octane/octane"
	"github.com/octane/octane/npy"
)

func TestTrtexecBuildsLoadsAndExports(t *testing.T) {
	inExample(t)
	succeed(t, "build model.onnx -o unused.engine --calib calib.npz --calib-cache a.cache")
	succeed(t, "trtexec --onnx=model.onnx --int8 --fp16 --calib=a.cache --saveEngine=a.plan --skipInference --useCudaGraph --timingCacheFile=t "+
		"--minShapes=image:1x1x16x16 --optShapes='image':2x1x16x16 --maxShapes=im*:8x1x16x16 --memPoolSize=workspace:1G --inputIOFormats=fp32:chw")
	checkMatch(t, succeed(t, "inspect a.plan"), `(?s)int8.*1x1x16x16:2x1x16x16:8x1x16x16`)

	writeFile(t, "x.bin", must(npy.Load("test.npz"))["image"].Rows(0, 3).Bytes())
	out := succeed(t, "trtexec --loadEngine=a.plan --shapes=image:3x1x16x16 --loadInputs=image:x.bin --exportOutput=y.json --warmUp=0 --duration=0 --dumpProfile")
	checkMatch(t, out, `(?s)Conv.*Throughput: [\d.e+]+ qps\n\[I\] Latency: min = .*&&&& PASSED`)
	var exported []struct {
		Name, Dimensions string
		Values           []float32
	}
	if err := json.Unmarshal(must(os.ReadFile("y.json")), &exported); err != nil || exported[0].Name != "scores" || exported[0].Dimensions != "3x10" {
		t.Fatal(exported, err)
	}
	got := must(octane.NewTensor(octane.Shape{3, 10}, exported[0].Values))
	if d := relativeDifference(got, must(npy.Load("onnxruntime.npz"))["scores"].Rows(0, 3)); !(d < 0.03) {
		t.Errorf("the output is %v of the range from ONNX Runtime's", d)
	}
	checkMatch(t, succeed(t, "trtexec --onnx=model.onnx --maxBatch=4 --batch=3 --warmUp=0 --duration=0"), `float32 3x1x16x16`)
}

func TestTrtexecInventsNothing(t *testing.T) {
	inExample(t)
	writeFile(t, "real.plan", []byte("ftrt\x00\x00\x00\x00"+strings.Repeat("\x00", 100)))
	for flags, want := range map[string]string{
		"--onnx=model.onnx --int8":                      "calibration",
		"--onnx=model.onnx --int8 --calib=absent.cache": "absent.cache",
		"--onnx=model.onnx --loadInputs=image:train.py": "float32 1x1x16x16 takes 1024",
		"--onnx=model.onnx --shapes=input:1x1x16x16":    `no input "input"`,
		"--onnx=model.onnx --inputIOFormats=fp16:chw":   "keeps the model's types",
		"--onnx=model.onnx --useDLACore=0":              "useDLACore",
		"--loadEngine=real.plan":                        "TensorRT",
	} {
		if status, _, stderr := invoke(t.Context(), "trtexec "+flags); status == 0 || !strings.Contains(stderr, want) {
			t.Errorf("%s: status %d, and no %q in %s", flags, status, want, stderr)
		}
	}
}

func TestTrtexecLists(t *testing.T) {
	var s specs
	err := s.Set(`'a,b:0':1x3,input_1:0:scalar,x:C:\in.bin`)
	if got, want := fmt.Sprintf("%q", []spec(s)), `[{"a,b:0" "1x3"} {"input_1:0" "scalar"} {"x" "C:\\in.bin"}]`; err != nil || got != want {
		t.Errorf("got %s, %v", got, err)
	}
}
