package main

import (
	"bytes"
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/octane/octane"
	"github.com/octane/octane/npy"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// inExample moves a test into a copy of the bundled example.
func inExample(t *testing.T) {
	t.Helper()
	folder := t.TempDir()
	if err := os.CopyFS(folder, os.DirFS("../../examples/digits")); err != nil {
		t.Fatal(err)
	}
	t.Chdir(folder)
}

func writeFile(t *testing.T, path string, data []byte) {
	t.Helper()
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
}

func saveArrays(t *testing.T, path string, arrays octane.Tensors) {
	t.Helper()
	if err := npy.SaveArchive(path, arrays); err != nil {
		t.Fatal(err)
	}
}

func invoke(ctx context.Context, line string) (status int, stdout, stderr string) {
	var out, messages bytes.Buffer
	status = execute(ctx, strings.Fields(line), &out, &messages)
	return status, out.String(), messages.String()
}

func succeed(t *testing.T, line string) string {
	t.Helper()
	status, stdout, stderr := invoke(t.Context(), line)
	if status != 0 {
		t.Fatalf("octane %s: status %d: %s%s", line, status, stdout, stderr)
	}
	return stdout
}

func succeedJSON[T any](t *testing.T, line string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(succeed(t, line+" --json")), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

func checkMatch(t *testing.T, text, pattern string) {
	t.Helper()
	if !regexp.MustCompile(pattern).MatchString(text) {
		t.Errorf("no match for %s in:\n%s", pattern, text)
	}
}

func TestOneCommandCalibratesAndClassifies(t *testing.T) {
	inExample(t)
	out := succeed(t, "run model.onnx seven.png three.png --calib calib.npz --classes classes.txt --top 1")
	checkMatch(t, out, `^seven.png\n +(9\d|100)\.\d\d% +7 +seven\nthree.png\n +(9\d|100)\.\d\d% +3 +three\n$`)
}

func TestBuiltEnginesAgreeWithONNXRuntime(t *testing.T) {
	inExample(t)
	want := must(npy.Load("onnxruntime.npz"))["scores"]
	for _, check := range checks {
		succeed(t, "build model.onnx -o a.engine --calib calib.npz --precision "+string(check.precision))
		succeed(t, "run a.engine test.npz -o out.npz")
		if d := relativeDifference(must(npy.Load("out.npz"))["scores"], want); !(d <= check.limit) {
			t.Errorf("%s is %v of the range away", check.precision, d)
		}
		if got := succeedJSON[network](t, "inspect a.engine"); got.Precision != check.precision || got.Inputs[0].Name != "image" {
			t.Errorf("%s is described as %+v", check.precision, got)
		}
	}
}

func TestEvalCountsAsNumPyDoes(t *testing.T) {
	inExample(t)
	// A fixed batch of 7 leaves a last one that must be filled up.
	got := succeedJSON[accuracy](t, "eval model.onnx test.npz --labels labels.txt --shape image=7x1x16x16")
	if got.Samples != 360 || got.Top1 != 354.0/360 || got.Top5 < got.Top1 {
		t.Errorf("got %+v; train.py counted 354 of 360", got)
	}
	writeFile(t, "list.txt", []byte("seven.png 7\nthree.png 4\n"))
	checkMatch(t, succeed(t, "eval model.onnx list.txt"), `top-1 +50.00%`)
}

func TestEngineKeepsItsPreprocessing(t *testing.T) {
	inExample(t)
	succeed(t, "build model.onnx -o a.engine --mean 255 --scale=-0.01 --shape image=4x1x16x16")
	succeed(t, "run a.engine seven.png three.png -o stored.npz")
	succeed(t, "run model.onnx seven.png three.png -o given.npz --mean 255 --std=-100")
	succeed(t, "run model.onnx seven.png three.png -o default.npz")
	scores := func(path string) *octane.Tensor { return must(npy.Load(path))["scores"] }
	if same, other := relativeDifference(scores("stored.npz"), scores("given.npz")), relativeDifference(scores("stored.npz"), scores("default.npz")); same > 1e-5 || other < 0.1 {
		t.Errorf("the engine is %v from the same preprocessing, and %v from another", same, other)
	}
}

func TestInputForms(t *testing.T) {
	inExample(t)
	images := must(npy.Load("test.npz"))["image"].Rows(0, 2)
	saveArrays(t, "two.npz", octane.Tensors{"image": images})
	if err := npy.Save("a=b.npy", images); err != nil {
		t.Fatal(err)
	}
	want := succeed(t, "run model.onnx two.npz")
	checkMatch(t, want, `^scores +float32 2x10 +min `)
	for _, input := range []string{"a=b.npy", "image=a=b.npy", "two.npz --debug"} {
		if got := succeed(t, "run model.onnx "+input); got[:32] != want[:32] {
			t.Errorf("%s gives %q, not %q", input, got, want)
		}
	}
}

func TestCalibrationCacheIsWrittenAndRead(t *testing.T) {
	inExample(t)
	succeed(t, "build model.onnx -o a.engine --calib calib.npz --calib-cache a.cache")
	if got := succeedJSON[cache](t, "inspect a.cache"); !strings.HasPrefix(got.Header, "TRT-") || len(got.Entries) < 4 {
		t.Errorf("the cache is %+v", got)
	}
	succeed(t, "build model.onnx -o b.engine --calib-cache a.cache")
	checkMatch(t, succeed(t, "inspect b.engine"), `engine +int8`)
	if got := succeedJSON[accuracy](t, "eval b.engine test.npz --labels labels.txt"); got.Top1 < 0.97 {
		t.Errorf("top-1 from the cache is %v", got.Top1)
	}
}

func TestCalibrationKeepsToTheEnginesBatch(t *testing.T) {
	inExample(t)
	for _, limit := range []string{"--max-batch 1", "--max-batch 3", "--shape image=5x1x16x16"} {
		succeed(t, "build model.onnx -o a.engine --calib calib.npz "+limit)
	}
}

func TestBench(t *testing.T) {
	inExample(t)
	const line = "bench model.onnx --shape image=1x1x16x16:4x1x16x16:8x1x16x16 --threads 1 --warmup 0 --runs 7 --layers"
	got := succeedJSON[struct {
		Runs   int
		Median float64 `json:"median_ms"`
		Inputs []octane.Port
		Layers []octane.Layer
	}](t, line)
	multiplyAdds := 0
	for _, layer := range got.Layers {
		multiplyAdds += layer.MultiplyAdds
	}
	const perImage = 9*16*16*16 + 9*16*32*8*8 + 2*9*32*32*8*8 + 512*10
	if got.Runs != 7 || got.Inputs[0].Shape[0] != 4 || multiplyAdds != 4*perImage {
		t.Errorf("got %+v", got)
	}
	checkMatch(t, succeed(t, line), `(?s)roofline.*Conv.*median.*on the device`)
}

func TestPercentiles(t *testing.T) {
	var times []time.Duration
	for ms := 200; ms > 0; ms-- {
		times = append(times, time.Duration(ms)*time.Millisecond)
	}
	want := timing{Runs: 200, Median: 100, Min: 1, Mean: 100.5, P90: 180, P95: 190, P99: 198, Max: 200, Throughput: 2000}
	got := timingOf(times, 201)
	if got.Throughput = float64(float32(got.Throughput)); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestDoctor(t *testing.T) {
	checkMatch(t, succeed(t, "doctor"), `cpu: .*\n +fp32 +ok.*\n +fp16 +ok.*\n +int8 +ok`)
}

func TestMistakesAreExplained(t *testing.T) {
	inExample(t)
	succeed(t, "build model.onnx -o a.engine --preprocess unit")
	model, engine, images := must(os.ReadFile("model.onnx")), must(os.ReadFile("a.engine")), must(npy.Load("test.npz"))["image"]
	writeFile(t, "cut.onnx", model[:len(model)/2])
	writeFile(t, "cut.engine", engine[:len(engine)/2])
	writeFile(t, "cut.npz", must(os.ReadFile("test.npz"))[:1000])
	writeFile(t, "cut.png", must(os.ReadFile("seven.png"))[:100])
	writeFile(t, "odd.onnx", []byte(strings.NewReplacer("Relu", "Rel\x1b", "MaxPool", "OddPool", "Gemm", "Jewl").Replace(string(model))))
	saveArrays(t, "name.npz", octane.Tensors{"input": images})
	saveArrays(t, "type.npz", octane.Tensors{"image": images.Convert(octane.Float64)})
	saveArrays(t, "shape.npz", octane.Tensors{"image": must(octane.Zeros(octane.Float32, octane.Shape{1, 3, 16, 16}))})
	before := must(filepath.Glob("*"))
	for line, words := range map[string][]string{
		"build absent.onnx -o a.engine":                           {"absent.onnx"},
		"build cut.onnx -o a.engine":                              {"cut.onnx", "cut off"},
		"build odd.onnx -o a.engine":                              {"odd.onnx", "Rel\ufffd", "OddPool", "Jewl"},
		"build model.onnx -o a.engine --precision int8":           {"calibration"},
		"build model.onnx -o a.engine --calib absent":             {"absent"},
		"build model.onnx -o a.engine --calib-cache absent.cache": {"absent.cache"},
		"build model.onnx -o a.engine --calib shape.npz":          {`"image"`, "1x3x16x16"},
		"build model.onnx -o a.engine --shape input=1x1x16x16":    {`"input"`, `"image"`},
		"build model.onnx -o a.engine --shape image=1x1x17x16":    {`"image"`, "1x1x17x16"},
		"build model.onnx -o a.engine --shape image=big":          {"--shape", `"big"`},
		"build model.onnx -o a.engine --device cuda:99":           {"cuda:99"},
		"build model.onnx -o a.engine --kernels steam":            {"steam"},
		"build model.onnx -o a.engine --mean 0.485":               {"255"},
		"build model.onnx -o model.onnx":                          {"would replace"},
		"build model.onnx -o absent/a.engine":                     {"absent/a.engine"},
		"build model.onnx":                                        {`"out"`, "usage"},
		"run cut.engine test.npz":                                 {"cut.engine", "cut off"},
		"run a.engine cut.npz":                                    {"cut.npz", "cut off"},
		"run a.engine cut.png":                                    {"cut.png", "cut off"},
		"run a.engine image=absent.npy":                           {"absent.npy"},
		"run a.engine name.npz":                                   {`"input"`, `"image"`},
		"run a.engine type.npz":                                   {`"image"`, "float64", "float32"},
		"run a.engine shape.npz":                                  {`"image"`, "1x3x16x16", "?x1x16x16"},
		"run a.engine test.npz --precision fp16":                  {"--precision", "already built"},
		"run a.engine seven.png --preprocess raw":                 {"--preprocess", "built with"},
		"run a.engine seven.png --classes labels.txt":             {"labels.txt", "360", "10"},
		"eval a.engine test.npz":                                  {"--labels"},
		"eval a.engine calib.npz --labels labels.txt":             {"labels.txt", "360", "128"},
		"inspect train.py":                                        {"train.py:1"},
		"biuld":                                                   {"build"},
	} {
		status, stdout, stderr := invoke(t.Context(), line)
		for _, word := range words {
			if status == 0 || stdout != "" || !strings.Contains(stderr, word) || strings.Contains(stderr, "internal error") {
				t.Errorf("octane %s: status %d, and no %q in: %s%s", line, status, word, stdout, stderr)
			}
		}
	}
	if after := must(filepath.Glob("*")); len(after) != len(before) || !bytes.Equal(must(os.ReadFile("a.engine")), engine) {
		t.Errorf("failed builds changed the engine, or left files behind: %q", after)
	}
}

// interruptOnWrite cancels as soon as the command has something to say, which is before it saves.
type interruptOnWrite func()

func (cancel interruptOnWrite) Write(p []byte) (int, error) {
	cancel()
	return len(p), nil
}

func TestInterruptedBuildKeepsTheOldEngine(t *testing.T) {
	inExample(t)
	writeFile(t, "a.engine", []byte("old"))
	for _, calib := range []string{"seven.png", "calib.npz"} { // the first speaks before calibrating, the second after
		ctx, cancel := context.WithCancel(t.Context())
		status := execute(ctx, strings.Fields("build model.onnx -o a.engine --calib "+calib), nil, interruptOnWrite(cancel))
		if got := must(os.ReadFile("a.engine")); status != statusInterrupted || string(got) != "old" {
			t.Errorf("status %d, and the engine has %d bytes", status, len(got))
		}
	}
}
