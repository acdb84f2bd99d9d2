package quant

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/octane/octane/internal/exec"
	"github.com/octane/octane/internal/tensor"
)

// DefaultTolerance is the error that the guard allows an output.
const DefaultTolerance = 0.08

// verdict compares an engine with the model, for each of the harness's watched values.
type verdict []tally

func (v verdict) worst() (index int, err float64) {
	for i := range v {
		if e := v[i].agreement("").Error; e > err {
			index, err = i, e
		}
	}
	return index, err
}

// judge runs trials, with further inputs after their own.
func judge(ctx context.Context, session *exec.Session, trials []trial, further ...*tensor.Tensor) (verdict, error) {
	v := make(verdict, len(trials[0].want))
	for _, t := range trials {
		got := make([]*tensor.Tensor, len(t.want))
		if err := session.Run(ctx, slices.Concat(t.inputs, further), got); err != nil {
			return nil, err
		}
		for i := range v {
			v[i].add(got[i], t.want[i], t.samples)
		}
	}
	return v, nil
}

func (c *conversion) verify(ctx context.Context, s *storage) (v verdict, err error) {
	g, err := s.emit(c.recipe, c.harness)
	if err != nil {
		return nil, err
	}
	c.Progress("verifying", 0, 1)
	defer c.Progress("verifying", 1, 1)
	return v, c.withSession(ctx, g, func(session *exec.Session) error {
		v, err = judge(ctx, session, c.trials)
		return err
	})
}

// guard widens tensors, and the layers that read them, until the tolerance holds: first from INT8, then from FP16.
func (c *conversion) guard(ctx context.Context, s *storage) (*storage, verdict, error) {
	v, err := c.verify(ctx, s)
	failing := func() bool {
		_, worst := v.worst()
		return err == nil && c.Tolerance >= 0 && worst > c.Tolerance
	}
	for from := codes; from < full && failing(); from++ {
		var suspects []suspect
		suspects, err = c.findSuspects(ctx, s, from)
		for round := 0; len(suspects) > 0 && failing(); round++ {
			index, worst := v.worst()
			var culprits []suspect
			culprits, suspects = convict(suspects, index, 1-square(guardMargin*c.Tolerance/worst), 1<<round/2)
			for _, culprit := range culprits {
				c.widen(culprit.Value, from+1, "too sensitive for "+strings.ToUpper(string(from.precision())))
			}
			s = c.store(&c.constraints)
			v, err = c.verify(ctx, s)
		}
	}
	return s, v, err
}

// guardMargin aims a little below the tolerance, so that one round is usually enough.
const guardMargin = 0.95

// convict picks at least so many suspects, as cheap as can be, that make a given part of one output's noise.
func convict(suspects []suspect, output int, part float64, atLeast int) (culprits, rest []suspect) {
	slices.SortStableFunc(suspects, func(a, b suspect) int { return cmp.Compare(b.noise[output]/b.cost, a.noise[output]/a.cost) })
	var wanted float64
	for _, s := range suspects {
		wanted += part * s.noise[output]
	}
	count := 0
	for ; count < len(suspects) && (wanted > 0 || count < max(atLeast, 1)); count++ {
		wanted -= suspects[count].noise[output]
	}
	culprits, rest = slices.Clone(suspects[:count]), suspects[count:]
	// The last one may have been so noisy that earlier ones are not needed.
	for i := count - 2; i >= 0 && len(culprits) > atLeast; i-- {
		if noise := culprits[i].noise[output]; wanted+noise <= 0 {
			wanted, rest = wanted+noise, append(rest, culprits[i])
			culprits = slices.Delete(culprits, i, i+1)
		}
	}
	return culprits, rest
}
