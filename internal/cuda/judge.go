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

// comparison measures how far the buffers of a step's results are from copies made earlier.
// Its memory follows the workspace of the step's candidates.
type comparison struct {
	*action
	results []result
}

type result struct {
	plan.View                  // of the whole buffer
	initial, expected, figures *plan.Buffer
}

func newJudge(target kernel.Target, choices []*choice) *judge {
	j := &judge{map[*choice]*comparison{}}
	for _, ch := range choices {
		if !ch.timed() {
			continue
		}
		c := &comparison{action: &action{step: ch.step, workspace: map[*plan.Buffer]int{}}}
		for _, a := range ch.actions {
			c.workspaceBytes = max(c.workspaceBytes, a.workspaceBytes)
		}
		for _, out := range ch.step.Out {
			whole := out.With(tensor.RowMajor(tensor.Shape{out.Buffer.Bytes / out.DType.Size()}))
			expected := plan.NewScratch(out.DType, whole.Shape)
			launch, figures := general.Compare(whole, expected, target)
			r := result{whole, &plan.Buffer{Bytes: out.Buffer.Bytes}, expected.Buffer, figures}
			c.launches, c.results = append(c.launches, launch), append(c.results, r)
			c.reserve(r.initial, r.expected, r.figures)
		}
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

// vote returns the largest set of candidates that agree, and leaves their results in memory.
func (j *judge) vote(t *tuner, ch *choice) ([]*action, error) {
	c := j.comparisons[ch]
	if err := c.copy(t, func(r result) (to, from *plan.Buffer) { return r.initial, r.Buffer }); err != nil {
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
	if tied && ch.step.DataType().IsFloat() { // a sum that cancels is all rounding error, and no tactic is wrong
		largest = ch.actions
	} else if tied {
		return nil, fmt.Errorf("internal error: %s gives another result than other tactics, and none has a majority", largest[0].tactic.Name)
	}
	for _, a := range largest {
		ch.times[a] = 0
	}
	return largest, c.try(t, largest[0])
}

// try runs a candidate on the buffers as the step found them, so that an element that it forgets shows.
func (c *comparison) try(t *tuner, a *action) error {
	return errors.Join(c.copy(t, func(r result) (to, from *plan.Buffer) { return r.Buffer, r.initial }),
		t.launch([]*action{a}, &t.worker.frame, t.worker.stream))
}

func (c *comparison) agreeWithFirst(t *tuner, candidates []*action) ([]*action, error) {
	party := []*action{candidates[0]}
	if err := errors.Join(c.try(t, party[0]), c.copy(t, func(r result) (to, from *plan.Buffer) { return r.expected, r.Buffer })); err != nil {
		return nil, err
	}
	for _, a := range candidates[1:] {
		agrees, err := c.agrees(t, a)
		if err != nil {
			return nil, fmt.Errorf("tactic %s: %w", a.tactic.Name, err)
		}
		if agrees {
			party = append(party, a)
		}
	}
	return party, nil
}

func (c *comparison) agrees(t *tuner, a *action) (bool, error) {
	w := t.worker
	if err := errors.Join(c.try(t, a), t.launch([]*action{c.action}, &w.frame, w.stream)); err != nil {
		return false, err
	}
	for _, r := range c.results {
		figures := make([]float32, r.figures.Bytes/4)
		err := errors.Join(t.gpu.Download(tensor.Reinterpret[byte](figures), c.address(t, r.figures), w.stream), t.gpu.Synchronize(w.stream))
		if difference, magnitude := general.Compared(figures); err != nil || difference > c.tolerance(r, magnitude) {
			return false, err
		}
	}
	return true, nil
}

// tolerance allows for another order of summing floats, and for nothing in integer arithmetic.
func (c *comparison) tolerance(r result, largest float32) float32 {
	switch {
	case r.DType.IsFloat():
		return largest / 64 // coarse enough for bfloat16
	case c.step.DataType().IsFloat():
		return 1
	}
	return 0
}

func (c *comparison) address(t *tuner, b *plan.Buffer) driver.Pointer {
	return t.address(c.action, kernel.Memory{Buffer: b}, &t.worker.frame)
}

func (c *comparison) copy(t *tuner, ends func(result) (to, from *plan.Buffer)) (err error) {
	for _, r := range c.results {
		to, from := ends(r)
		err = errors.Join(err, t.gpu.Copy(c.address(t, to), c.address(t, from), from.Bytes, t.worker.stream))
	}
	return err
}
