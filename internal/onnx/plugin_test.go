package onnx_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/octane/octane"
	"github.com/octane/octane/internal/tensor"
)

func TestSuppressionPlugins(t *testing.T) {
	// The first two boxes overlap by exactly a half, or by 9/15 if corners name pixels. The third lies apart.
	corners, centred := []float32{0, 0, 4, 2, 0, 0, 2, 2, 8, 8, 9, 9}, []float32{2, 1, 4, 2, 1, 1, 2, 2, 8.5, 8.5, 1, 1}
	scores := tensor.Of(tensor.Shape{1, 3, 2}, []float32{0.875, 0, 0.75, 0.625, 0.125, 0.25})
	plugins := map[string]attributes{
		"EfficientNMS_TRT":      {"score_threshold": 0.25, "iou_threshold": 0.5, "max_output_boxes": 4, "plugin_version": "1"},
		"BatchedNMSDynamic_TRT": {"scoreThreshold": 0.25, "iouThreshold": 0.5, "topK": 3, "keepTopK": 4, "numClasses": 2, "clipBoxes": 0},
	}
	onEveryDevice(t, func(t *testing.T, options octane.Options) {
		for _, c := range []struct {
			plugin        string
			changes       attributes
			boxes         []float32
			kept, classes []int
		}{
			{"EfficientNMS_TRT", nil, corners, []int{0, 1, 2}, []int{0, 1, 1, 0}},
			{"EfficientNMS_TRT", attributes{"box_coding": 1, "background_class": 0}, centred, []int{1, 2}, []int{1, 1, 0, 0}},
			{"EfficientNMS_TRT", attributes{"class_agnostic": 1}, corners, []int{0, 2}, []int{0, 1, 0, 0}},
			{"BatchedNMSDynamic_TRT", nil, corners, []int{0, 1, 1}, []int{0, 0, 1, -1}},
			{"BatchedNMSDynamic_TRT", attributes{"isNormalized": 0}, corners, []int{0, 1}, []int{0, 1, -1, -1}},
		} {
			m, settings := newModel(), maps.Clone(plugins[c.plugin])
			maps.Copy(settings, c.changes)
			m.node(c.plugin, settings, m.input("boxes", tensor.Float32, -1, 3, 1, 4), m.input("scores", tensor.Float32, -1, 3, 2))
			m.Graph.Nodes[0].Outputs = []string{"count", "kept", "best", "classes"}
			engine := m.output(m.Graph.Nodes[0].Outputs...).build(t, octane.BuildOptions{Options: options})
			got := must(runInOrder(t, engine, tensor.Of(tensor.Shape{1, 3, 1, 4}, c.boxes), scores))
			boxes, best := make([]float32, 16), make([]float32, 4)
			for i, box := range c.kept {
				copy(boxes[4*i:], corners[4*box:][:4])
				best[i] = float32(scores.Float(2*box + c.classes[i]))
			}
			if got[0].Ints()[0] != len(c.kept) || !slices.Equal(tensor.Data[float32](got[1]), boxes) ||
				!slices.Equal(tensor.Data[float32](got[2]), best) || !slices.Equal(got[3].Ints(), c.classes) {
				t.Errorf("%s %v keeps %v: %v of classes %v", c.plugin, c.changes, got[0].Ints(), got[1].Ints(), got[3].Ints())
			}
		}
	})
}
