package main

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/octane/octane"
	"github.com/octane/octane/internal/flags"
)

func inspectCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "inspect MODEL|ENGINE|CACHE",
		Short: "Describe a model, an engine or a calibration cache",
		Args:  cobra.ExactArgs(1),
	}
	var asJSON bool
	var modelOptions octane.ModelOptions
	options := octane.Options{Effort: octane.EffortNone}
	addJSONFlag(cmd, &asJSON)
	allLayers := cmd.Flags().Bool("layers", false, "list all of an engine's kernels, not only those that fall to the host")
	flags.AddDevice(cmd.Flags(), &options)
	flags.AddModel(cmd.Flags(), &modelOptions)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		var r result
		switch path := args[0]; {
		case isEngine(path):
			r, err = inspectEngine(cmd, path, options, *allLayers)
		case hasExtension(path, ".onnx", ".prototxt", ".caffemodel"):
			r, err = inspectModel(path, modelOptions)
		default:
			if r, err = inspectTable(path); err != nil {
				if model, failure := inspectModel(path, modelOptions); failure == nil {
					r, err = model, nil
				}
			}
		}
		if err != nil {
			return err
		}
		return show(cmd, r, asJSON)
	}
	return cmd
}

type network struct {
	Kind    string        `json:"kind"`
	Inputs  []octane.Port `json:"inputs"`
	Outputs []octane.Port `json:"outputs"`
	octane.Info
	Device *octane.Device `json:"device,omitempty"`
	Layers []octane.Layer `json:"layers,omitempty"`
}

func inspectModel(path string, options octane.ModelOptions) (result, error) {
	model, err := octane.Open(path, options)
	if err != nil {
		return nil, err
	}
	return network{Kind: "model", Inputs: model.Inputs(), Outputs: model.Outputs(), Info: model.Info()}, nil
}

func inspectEngine(cmd *cobra.Command, path string, options octane.Options, allLayers bool) (result, error) {
	engine, err := octane.Load(cmd.Context(), path, options)
	if err != nil {
		return nil, err
	}
	defer engine.Close()
	layers, err := engine.Layers(cmd.Context(), nil, 0)
	if err != nil {
		notef(cmd, "The layers are not listed, since they depend on the inputs: %v", err)
	}
	layers = slices.DeleteFunc(layers, func(l octane.Layer) bool { return !allLayers && !l.Host })
	return network{"engine", engine.Inputs(), engine.Outputs(), engine.Info(), new(engine.Device()), layers}, nil
}

func (n network) print(t table) {
	t.rowf("%s\t%s, with %s of weights", n.Kind, n.Precision, megabytes(n.WeightBytes))
	printPorts(t, "input", n.Inputs)
	printPorts(t, "output", n.Outputs)
	var operators []string
	for _, name := range slices.Sorted(maps.Keys(n.Operators)) {
		operators = append(operators, fmt.Sprint(n.Operators[name], " ", name))
	}
	t.rowf("operators\t%s", strings.Join(operators, ", "))
	if n.Preprocess != nil {
		t.rowf("images\t%v", n.Preprocess)
	}
	if n.Report != nil {
		t.rowf("built by\tOctane %s\n\n%s", n.Producer, strings.TrimSpace(n.Report.String()))
	}
	if len(n.Layers) > 0 {
		t.rowf("\nOn %s:\n%s", n.Device.Name, layerHeading)
	}
	for _, l := range n.Layers {
		t.rowf("%s", layerCells(l))
	}
}

func printPorts(t table, kind string, ports []octane.Port) {
	for _, port := range ports {
		var shape fmt.Stringer = port.Shape
		if port.Profile != nil {
			shape = port.Profile
		}
		t.rowf("%s\t%s: %v %v", kind, port.Name, port.DType, shape)
	}
}

type cache struct {
	Kind    string       `json:"kind"`
	Header  string       `json:"header"`
	Entries []cacheEntry `json:"entries"`
}

// cacheEntry has no figures where the scale is infinite or NaN, which JSON cannot hold.
type cacheEntry struct {
	Name   string   `json:"name"`
	Scale  *float32 `json:"scale"`
	Range  *float64 `json:"range"`
	Usable bool     `json:"usable"`
}

func inspectTable(path string) (result, error) {
	table, err := octane.ReadTable(path)
	if err != nil {
		return nil, err
	}
	c := cache{Kind: "cache", Header: table.Header}
	for _, e := range table.Entries {
		entry := cacheEntry{Name: e.Name, Usable: e.Usable()}
		if r := e.Range(); !math.IsNaN(r) && !math.IsInf(r, 0) {
			entry.Scale, entry.Range = &e.Scale, &r
		}
		c.Entries = append(c.Entries, entry)
	}
	return c, nil
}

func (c cache) print(t table) {
	t.rowf("%s", strings.TrimSpace(fmt.Sprintf("calibration cache with %d entries %s", len(c.Entries), c.Header)))
	t.rowf("scale\trange\ttensor")
	for _, e := range c.Entries {
		if e.Usable {
			t.rowf("%.6g\t%.6g\t%s", *e.Scale, *e.Range, e.Name)
		} else {
			t.rowf("unusable\t\t%s", e.Name)
		}
	}
}
