package cuda

import (
	"errors"
	"fmt"
	"slices"

	"github.com/octane/octane/internal/cuda/driver"
	"github.com/octane/octane/internal/cuda/general"
	"github.com/octane/octane/internal/cuda/kernel"
	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

// judge finds the candidates whose results are wrong, by comparing them with each other on the device.
// The reference evaluator would take minutes on a real layer.
type judge struct {
	comparisons map[*choice]*comparison
}

// comparison measures how far the buffer of a step's first result is from a copy made earlier.
// Its memory follows the workspace of the step's candidates.
type comparison struct {
	*action
	result                     plan.View
	initial, expected, figures *plan.Buffer
}

func newJudge(target kernel.Target, choices []*choice) *judge {
	j := &judge{map[*choice]*comparison{}}
	for _, ch := range choices {
		if len(ch.actions) < 2 {
			continue
		}
		out := ch.step.Out[0]
		c := &comparison{result: out.With(tensor.RowMajor(tensor.Shape{out.Buffer.Bytes / out.DType.Size()}))}
		expected := plan.NewScratch(out.DType, c.result.Shape)
		launch, figures := general.Compare(c.result, expected, target)
		c.initial, c.expected, c.figures = &plan.Buffer{Bytes: out.Buffer.Bytes}, expected.Buffer, figures
		c.action = &action{step: ch.step, launches: []kernel.Launch{launch}, workspace: map[*plan.Buffer]int{}}
		for _, a := range ch.actions {
			c.workspaceBytes = max(c.workspaceBytes, a.workspaceBytes)
		}
		c.reserve(c.initial, c.expected, c.figures)
		j.comparisons[ch] = c
	}
	return j
}

func (j *judge) actions() []*action {
	var actions []*action
	for _, c := range j.comparisons {
		actions = append(actions, c.action)
	}
	return actions
}

// vote returns the largest set of candidates that agree.
func (j *judge) vote(t *tuner, ch *choice) ([]*action, error) {
	c := j.comparisons[ch]
	if err := c.copy(t, c.initial, c.result.Buffer); err != nil {
		return nil, err
	}
	var largest []*action
	tied := false
	for left := slices.Clone(ch.actions); len(left) > 0 && len(left) >= len(largest); {
		party, err := c.agreeWithFirst(t, left)
		if err != nil {
			return nil, err
		}
		left = slices.DeleteFunc(left, func(a *action) bool { return slices.Contains(party, a) })
		if len(party) >= len(largest) {
			largest, tied = party, len(party) == len(largest)
		}
	}
	if tied {
		logTactics(ch, nil)
		return nil, fmt.Errorf("internal error: %s gives another result than the other tactics, and none has a majority", largest[0].tactic.Name)
	}
	return largest, nil
}

func (c *comparison) agreeWithFirst(t *tuner, candidates []*action) ([]*action, error) {
	w, party := t.worker, []*action{candidates[0]}
	for i, a := range candidates {
		// Each starts from the same stale contents, so that an element it forgets shows.
		if err := errors.Join(c.copy(t, c.result.Buffer, c.initial), t.launch([]*action{a}, &w.frame, w.stream)); err != nil {
			return nil, err
		}
		if i == 0 {
			if err := c.copy(t, c.expected, c.result.Buffer); err != nil {
				return nil, err
			}
			continue
		}
		figures := make([]float32, c.figures.Bytes/4)
		err := errors.Join(t.launch([]*action{c.action}, &w.frame, w.stream),
			t.gpu.Download(tensor.Reinterpret[byte](figures), c.address(t, c.figures), w.stream), t.gpu.Synchronize(w.stream))
		if err != nil {
			return nil, fmt.Errorf("tactic %s: %w", a.tactic.Name, err)
		}
		if c.tolerates(general.Compared(figures)) {
			party = append(party, a)
		}
	}
	return party, nil
}

// tolerates allows for another order of summing floats, and for nothing in integer arithmetic.
func (c *comparison) tolerates(difference, magnitude float32) bool {
	const floatTolerance = 1.0 / 64 // of the largest result; coarse enough for bfloat16
	switch {
	case c.result.DType.IsFloat():
		return difference <= floatTolerance*magnitude
	case c.step.Views()[0].DType.IsFloat():
		return difference <= 1
	}
	return difference == 0
}

func (c *comparison) address(t *tuner, b *plan.Buffer) driver.Pointer {
	return t.address(c.action, kernel.Memory{Buffer: b}, &t.worker.frame)
}

func (c *comparison) copy(t *tuner, to, from *plan.Buffer) error {
	return t.gpu.Copy(c.address(t, to), c.address(t, from), from.Bytes, t.worker.stream)
}
