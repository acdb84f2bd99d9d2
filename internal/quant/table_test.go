package quant

import (
	"bytes"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
)

var tableForms = map[string]Table{
	"TRT-8601-EntropyCalibration2\ninput_1:0: 3f800000\n(Unnamed Layer* 5) [Convolution]_output: 3e800000\n": {
		"TRT-8601-EntropyCalibration2", []TableEntry{{"input_1:0", 1}, {"(Unnamed Layer* 5) [Convolution]_output", 0.25}},
	},
	"1\nonnx::Conv_3: 3F000000\n":                      {"1", []TableEntry{{"onnx::Conv_3", 0.5}}},
	"84: 40000000\ndead: 0\n":                          {"", []TableEntry{{"84", 2}, {"dead", 0}}},
	"0 3ff0000000000000 3fefffeb074a771d\nx: 40000000": {"0 3ff0000000000000 3fefffeb074a771d", []TableEntry{{"x", 2}}},
	"data 63.5\nconv 1 1.27e2\n":                       {"", []TableEntry{{"data", 0.5}, {"conv 1", 1}}},
}

func TestParseTable(t *testing.T) {
	for text, want := range tableForms {
		for _, variant := range []string{text, "\ufeff" + text, strings.ReplaceAll(text, "\n", "\r\n"), strings.ReplaceAll(text, "\n", "\r"), "\n" + strings.ReplaceAll(text, "\n", " \n\n")} {
			if got, err := ParseTable("cache", strings.NewReader(variant)); err != nil || !reflect.DeepEqual(*got, want) {
				t.Errorf("%q gives %v, %v", variant, got, err)
			}
		}
	}
}

func TestDamagedTables(t *testing.T) {
	for text, want := range map[string]string{
		"":                             "cache: the calibration table has no entries",
		"TRT-8601-MinMaxCalibration\n": "cache: the calibration table has no entries",
		"1\na: 3c010a14\n\nb: 3c01":    "cache:4: a scale has eight digits",
		"1\na: 3c010a14\nconv":         "cache:3: an entry is a name",
		"1\na: 3c010a14\nb:":           "cache:3: an entry is a name",
		"a: 3c010a1g\n":                "cache:1: an entry is a name",
		"a: 3c010a145\n":               "cache:1: an entry is a name",
		"a 1.5\nb\n":                   "cache:2: an entry of ONNX Runtime's",
		strings.Repeat("x", 17<<20):    "cache: a calibration table has at most",
	} {
		if _, err := ParseTable("cache", strings.NewReader(text)); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%.40q gives %v, want %q", text, err, want)
		}
	}
	if _, err := ReadTable("absent.cache"); err == nil || !strings.Contains(err.Error(), "absent.cache") {
		t.Errorf("a missing file gives %v", err)
	}
}

func FuzzParseTable(f *testing.F) {
	for text := range tableForms {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		table, err := ParseTable("cache", bytes.NewReader(text))
		if err != nil {
			return
		}
		written := table.Bytes()
		if again, err := ParseTable("cache", bytes.NewReader(written)); err != nil || !bytes.Equal(again.Bytes(), written) {
			t.Errorf("%q does not read back: %v", written, err)
		}
	})
}

func TestRealTables(t *testing.T) {
	data := os.Getenv("OCTANE_TEST_DATA")
	if data == "" {
		t.Skip("OCTANE_TEST_DATA is not set")
	}
	for name, count := range map[string]int{
		"faster_rcnn_vgg16.table": 32, "deepstream_resnet10.table": 17, "yolov3_tiny.table": 41, "resnet50_tf_trt5.cache": 131,
		"gnmt_trt6_minmax.cache": 53, "mobilenet_trt6.cache": 86, "ssd_resnet34_trt7.cache": 128, "unet3d_legacy.cache": 56,
		"vgg16_trt8_minmax.cache": 67, "yolo_trt8.cache": 266, "yolo_trt10.cache": 343, "resnet_onnxruntime_decimal.cache": 0,
	} {
		table, err := ReadTable(filepath.Join(data, "calibration", name))
		if err != nil {
			t.Error(err)
			continue
		}
		again, err := ParseTable(name, bytes.NewReader(table.Bytes()))
		if err != nil || count > 0 && len(table.Entries) != count || !slices.Equal(again.Entries, table.Entries) {
			t.Errorf("%s has %d entries, want %d; read back: %v", name, len(table.Entries), count, err)
		}
	}
}

func TestEngineFromTable(t *testing.T) {
	for name, describe := range networks {
		g := build(t, describe)
		_, calibrated := convert(t, g, Options{Precision: INT8, Tolerance: ToleranceOff})
		table, err := ParseTable("cache", bytes.NewReader(calibrated.Table.Bytes()))
		if err != nil {
			t.Fatal(err)
		}
		converted, report := convert(t, g, Options{Precision: INT8, Table: table})
		if !slices.Equal(layersIn(report, INT8), layersIn(calibrated, INT8)) || len(report.Unmatched)+len(report.Missing) > 0 || !strings.Contains(report.String(), "unverified") {
			t.Errorf("%s: the report is:\n%v", name, report)
		}
		if err := errorOf(t, converted, g); !(err < 0.1) {
			t.Errorf("%s: the error is %g", name, err)
		}
	}
}

func TestTableWithGaps(t *testing.T) {
	g := build(t, resNet)
	_, calibrated := convert(t, g, Options{Precision: INT8})
	table := calibrated.Table
	table.Entries = append(slices.DeleteFunc(table.Entries, func(e TableEntry) bool { return e.Name == "block1.a/out" }), TableEntry{"stray", 1})
	converted, report := convert(t, g, Options{Precision: INT8, Table: table})
	if !slices.Equal(report.Unmatched, []string{"stray"}) || !slices.Equal(report.Missing, []string{"block1.a/out"}) ||
		!slices.Equal(layersIn(report, FP16), []string{"block1.b", "fc"}) {
		t.Errorf("the report is:\n%v", report)
	}
	if err := errorOf(t, converted, g); !(err < 0.05) {
		t.Errorf("the error is %g", err)
	}
}
