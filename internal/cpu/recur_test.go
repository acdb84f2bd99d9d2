package cpu

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/octane/octane/internal/backend/backendtest"
	"github.com/octane/octane/internal/cpu/simd"
)

// On seven threads, each layer is divided in the way that it names.
var recurrentLayers = []struct {
	turns, batch, units int
	gates               []int
	tactic              string
}{
	{1, 1, 1, []int{1}, "recur, 1 rows x 1 units"},
	{6, 3, 37, []int{4, 0}, "recur, 1 rows x 37 units"},
	{5, 13, 100, []int{4, 0}, "recur, 2 rows x 100 units"},
	{4, 27, 21, []int{2, 1}, "recur, 4 rows x 21 units"},
	{3, 75, 40, []int{3}, "recur, 12 rows x 40 units"},
	{5, 1, 250, []int{2, 1}, "recur, 1 rows x 48 units"},
	{4, 7, 256, []int{4, 0}, "recur, 7 rows x 48 units"},
}

func recurrentCases() (cases []backendtest.Case) {
	for _, l := range recurrentLayers {
		_, c := backendtest.Recurrent(l.turns, l.batch, l.units, l.gates...)
		cases = append(cases, c)
	}
	return cases
}

func TestRecurrentLayers(t *testing.T) { check(t, recurrentCases()) }

func TestRecurrentLayersCoverEachDivision(t *testing.T) {
	portable, _ := simd.Choose("portable")
	for i, c := range recurrentCases() {
		if kernels := c.Build(t).Check(t, newCompiler(t, portable, 7)); kernels[len(kernels)-1].Tactic != recurrentLayers[i].tactic {
			t.Errorf("%s has the kernels %v", c.Name, kernels)
		}
	}
}

// endsWhenAsked is cancelled once it has been asked so many times.
type endsWhenAsked struct {
	context.Context
	times *int
}

func (c endsWhenAsked) Err() error {
	if *c.times--; *c.times < 0 {
		return context.Canceled
	}
	return nil
}

func TestLongRecurrentLayerCanBeCancelled(t *testing.T) {
	_, c := backendtest.Recurrent(5000, 1, 256, 4, 0)
	g, inputs := c.Graph(t)
	p, err := newCompiler(t, simd.Available()[0], 1).Compile(t.Context(), g)
	if err != nil {
		t.Fatal(err)
	}
	outputs := newOutputs(p)
	err = newWorker(1).Run(endsWhenAsked{t.Context(), new(len(p.Kernels()))}, p, inputs, outputs)
	results := outputs[len(outputs)-1].Bytes()
	isSet := func(b byte) bool { return b != 0 }
	if !errors.Is(err, context.Canceled) || !slices.ContainsFunc(results, isSet) || slices.ContainsFunc(results[len(results)/2:], isSet) {
		t.Errorf("the run should stop early in the layer, but gave %v", err)
	}
}
