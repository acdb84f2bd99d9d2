package onnx_test

import (
	"io/fs"
	"regexp"
	"strings"
	"testing"

	"github.com/octane/octane"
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

// TestConformance runs the onnx package's backend node cases, which testdata/cases.py exports.
func TestConformance(t *testing.T) {
	archive := openCases(t, "onnx-cases.zip")
	names := must(fs.ReadDir(archive, "."))
	onEveryDevice(t, func(t *testing.T, options octane.Options) {
		ran, passed := 0, 0
		for _, name := range names {
			t.Run(name.Name(), func(t *testing.T) {
				ran++
				c, why := readCase(archive, name.Name()), disputed(name.Name())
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
				passed++
			})
		}
		t.Logf("%d of %d cases pass", passed, ran)
		if ran == len(names) && 100*passed < 97*ran {
			t.Errorf("only %d of %d cases pass", passed, ran)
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
		for _, name := range must(fs.ReadDir(archive, ".")) {
			t.Run(name.Name(), func(t *testing.T) {
				if err := readCase(archive, name.Name()).verify(t, options); err != nil {
					t.Error(err)
				}
			})
		}
	})
}
