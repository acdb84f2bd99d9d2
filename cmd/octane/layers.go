package main

import (
	"context"
	"fmt"
	"time"

	"github.com/octane/octane"
)

// timedLayer sets a layer's time beside the least that the device's arithmetic and memory allow.
type timedLayer struct {
	octane.Layer
	Floor time.Duration `json:"floor_ns"`
}

type timedLayers []timedLayer

func timeLayers(ctx context.Context, engine *octane.Engine, inputs octane.Tensors, runs, threads int) (timedLayers, error) {
	layers, err := engine.Layers(ctx, inputs, runs)
	if err != nil {
		return nil, err
	}
	roofline := engine.Device().Roofline(threads)
	timed := make(timedLayers, len(layers))
	for i, layer := range layers {
		timed[i] = timedLayer{layer, roofline.Floor(layer)}
	}
	return timed, nil
}

func (layers timedLayers) print(t table) {
	if len(layers) == 0 {
		return
	}
	total := timedLayer{Name: fmt.Sprintf("all %d", len(layers))}
	for _, l := range layers {
		total.Time += l.Time
		total.Floor += l.Floor
		total.MultiplyAdds += l.MultiplyAdds
		total.Bytes += l.Bytes
	}
	figures := func(l timedLayer) string {
		ns := float64(max(l.Time, 1))
		return fmt.Sprintf("%9.1f\t%5.1f%%\t%8.3f\t%6.0f\t%7.0f%%", ns/1e3, 100*ns/float64(max(total.Time, 1)),
			2*float64(l.MultiplyAdds)/ns/1e3, float64(l.Bytes)/ns, 100*float64(l.Floor)/ns)
	}
	t.rowf("       us\t share\t    TOPS\t  GB/s\troofline\t%s", layerHeading)
	for _, l := range layers {
		t.rowf("%s\t%s", figures(l), layerCells(l.Layer))
	}
	t.rowf("%s\t%s\n", figures(total), total.Name)
}

const layerHeading = "operator\treads\tresult\ttactic\tname"

func layerCells(l octane.Layer) string {
	if l.Host {
		l.Tactic += " (host)"
	}
	return fmt.Sprintf("%s\t%v\t%v\t%s\t%s", l.Operator, l.Precision, l.Shape, l.Tactic, l.Name)
}
