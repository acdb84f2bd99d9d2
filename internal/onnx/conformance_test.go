package onnx_test

import (
	"io/fs"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/octane/octane"
	"github.com/octane/octane/internal/parallel"
)

// refusal matches the errors by which a case may be turned down.
var refusal = regexp.MustCompile(`unsupported operators: \w|Dropout in training mode`)

// disputed gives the reason why a case's stored values are not the only right ones. Such a case must run, but does not count as passed.
func disputed(name string) string {
	switch {
	case strings.HasPrefix(name, "test_bernoulli"):
		return "it holds the draws of NumPy's generator"
	case strings.HasPrefix(name, "test_dft_inverse"):
		return "it holds rounding noise of 2e-7 where the result is zero"
	case name == "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True":
		return "it counts what overhangs the padding, which ONNX Runtime and PyTorch do not"
	}
	return ""
}

// eachCase runs a subtest for each case, on all cores: on a GPU most of the time goes to compiling. It returns their number.
func eachCase(t *testing.T, archive fs.FS, test func(t *testing.T, name string)) int {
	entries := must(fs.ReadDir(archive, "."))
	parallel.ForEach(len(entries), func(i int) {
		t.Run(entries[i].Name(), func(t *testing.T) { test(t, entries[i].Name()) })
	})
	return len(entries)
}

// TestConformance runs the onnx package's backend node cases, which testdata/cases.py exports.
func TestConformance(t *testing.T) {
	archive := openCases(t, "onnx-cases.zip")
	onEveryDevice(t, func(t *testing.T, options octane.Options) {
		var ran, passed atomic.Int64
		all := eachCase(t, archive, func(t *testing.T, name string) {
			ran.Add(1)
			c, why := readCase(archive, name), disputed(name)
			outputs, err := c.run(t, options)
			switch {
			case err != nil && refusal.MatchString(err.Error()):
				t.Skip(err)
			case err != nil:
				t.Fatal(explain(err))
			}
			if err := c.check(outputs); err != nil && why != "" {
				t.Skipf("%s: %v", why, err)
			} else if err != nil {
				t.Fatal(err)
			}
			passed.Add(1)
		})
		t.Logf("%d of %d cases pass", passed.Load(), ran.Load())
		if int(ran.Load()) == all && 100*passed.Load() < 97*ran.Load() {
			t.Errorf("only %d of %d cases pass", passed.Load(), all)
		}
	})
}

// TestConformanceVariants runs the same cases in the forms that real models have: with their parameters as
// constants, and with open dimensions. Some operators need a dimension to be fixed; none may give a wrong value.
func TestConformanceVariants(t *testing.T) {
	archive := openCases(t, "onnx-cases.zip")
	needsSize := regexp.MustCompile(`must have a fixed size|weights cannot have shape|weights of shape \S*[?]|of fixed length`)
	for _, name := range must(fs.ReadDir(archive, ".")) {
		if disputed(name.Name()) != "" {
			continue
		}
		for variant, change := range map[string]func(*testCase){"constant": (*testCase).fixParameters, "open": (*testCase).openDimensions} {
			t.Run(variant+"/"+name.Name(), func(t *testing.T) {
				c := readCase(archive, name.Name())
				change(&c)
				if err := c.verify(t, octane.Options{Device: "cpu"}); err != nil {
					if refusal.MatchString(err.Error()) || variant == "open" && needsSize.MatchString(err.Error()) {
						t.Skip(err)
					}
					t.Fatal(err)
				}
			})
		}
	}
}

// TestAgainstRuntime runs the cases of testdata/operators.py, whose outputs are ONNX Runtime's.
func TestAgainstRuntime(t *testing.T) {
	archive := openCases(t, "ort-cases.zip")
	onEveryDevice(t, func(t *testing.T, options octane.Options) {
		eachCase(t, archive, func(t *testing.T, name string) {
			if err := readCase(archive, name).verify(t, options); err != nil {
				t.Error(err)
			}
		})
	})
}
