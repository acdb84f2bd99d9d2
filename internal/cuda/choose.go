package cuda

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/octane/octane/internal/backend"
	"github.com/octane/octane/internal/cuda/kernel"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/plan"
)

const (
	// The shortlist holds the tactics that are estimated to be fastest, but none that is hopeless.
	shortlistLength = 12
	shortlistSpread = 2.5
	// Until the compiler is settled, a layer is tuned again at a size for which its tactics are estimated to be this much too slow.
	reuseSpread = 1.25
)

// choice is the search for one step's tactic.
type choice struct {
	step    *plan.Step
	tactics []kernel.Tactic // the cheapest first
	layer   string          // the same at every size of the step
	key     string          // the same for steps that take the same time; set where the step is to be timed
	twin    *choice         // an earlier step with that key
	actions []*action       // the candidates that are left; in the end, one

	tried []*action // the candidates that the tuner started with
	times map[*action]time.Duration
}

// choose returns an action for each step. If it timed any, it also returns the tuner, for the caller to close.
func (c *compiler) choose(ctx context.Context, p *plan.Program) ([]*action, *tuner, error) {
	c.choosing.Lock()
	defer c.choosing.Unlock()
	choices := make([]*choice, len(p.Steps))
	for i, step := range p.Steps {
		choices[i] = &choice{step: step}
	}
	if err := inParallel(ctx, choices, c.list); err != nil {
		return nil, nil, err
	}
	timed := map[string]*choice{}
	for _, ch := range choices {
		if ch.twin = timed[ch.key]; ch.twin == nil && ch.key != "" {
			timed[ch.key] = ch
		}
	}
	if err := inParallel(ctx, choices, c.generate); err != nil {
		return nil, nil, err
	}
	var search *tuner
	if slices.ContainsFunc(choices, (*choice).timed) {
		var err error
		if search, err = c.tune(ctx, p, choices); err != nil {
			return nil, nil, err
		}
	}
	for _, ch := range choices {
		if ch.tried != nil {
			logTactics(ch)
			c.cache.put(cachedTimings, ch.key, []byte(ch.actions[0].tactic.Name))
		}
	}
	actions := make([]*action, len(choices))
	for i, ch := range choices {
		actions[i] = ch.final()
		if name := actions[i].tactic.Name; !slices.Contains(c.used[ch.layer], name) {
			c.used[ch.layer] = append(c.used[ch.layer], name)
		}
	}
	c.largest = max(c.largest, newFootprint(p, actions).arenaBytes(nil, nil))
	return actions, search, nil
}

// list finds the step's tactics. It moves one to the front if that is known to be good, and else marks the step for timing.
func (c *compiler) list(ch *choice) error {
	ch.layer = layerOf(ch.step)
	used, target := -1, c.target
	if c.settled { // listing every tactic would take longer than many runs
		target.Wanted = c.used[ch.layer]
		used = c.rank(ch, target)
	}
	if used < 0 {
		target.Wanted, target.Versatile = nil, c.settled && target.Wanted != nil
		used = c.rank(ch, target)
	}
	if len(ch.tactics) <= 1 {
		return nil
	}
	if used >= 0 && (c.settled || ch.tactics[used].Cost <= reuseSpread*ch.tactics[0].Cost) {
		ch.prefer(ch.tactics[used].Name)
	} else if !c.settled && c.options.Effort != backend.EffortNone {
		key := c.timingKey(ch)
		if name, ok := c.cache.get(cachedTimings, key); !ok || !ch.prefer(string(name)) {
			ch.key = key
		}
	}
	return nil
}

// rank lists the tactics, and finds the cheapest that the layer has used before.
func (c *compiler) rank(ch *choice, target kernel.Target) (used int) {
	ch.tactics = nil
	for _, generate := range c.generators {
		ch.tactics = append(ch.tactics, generate(ch.step, target)...)
	}
	slices.SortStableFunc(ch.tactics, func(a, b kernel.Tactic) int { return cmp.Compare(a.Cost, b.Cost) })
	return slices.IndexFunc(ch.tactics, func(t kernel.Tactic) bool { return slices.Contains(c.used[ch.layer], t.Name) })
}

func (ch *choice) prefer(name string) bool {
	i := slices.IndexFunc(ch.tactics, func(t kernel.Tactic) bool { return t.Name == name })
	if i > 0 {
		ch.tactics[0], ch.tactics[i] = ch.tactics[i], ch.tactics[0]
	}
	return i >= 0
}

// generate makes the launches of the shortlist, or of the first tactic if the step is not to be timed.
func (c *compiler) generate(ch *choice) error {
	for _, tactic := range ch.tactics {
		if len(ch.actions) > 0 && (ch.key == "" || ch.twin != nil || !c.shortlists(ch, tactic)) {
			break
		}
		if a := newAction(ch.step, tactic); c.options.Workspace == 0 || a.workspaceBytes <= c.options.Workspace {
			ch.actions = append(ch.actions, a)
		}
	}
	switch {
	case len(ch.tactics) == 0:
		ch.actions = []*action{{step: ch.step}}
	case len(ch.actions) == 0:
		return fmt.Errorf("node %q has no tactic that fits in a workspace of %d bytes: raise the limit", ch.step.Name, c.options.Workspace)
	}
	return nil
}

func (c *compiler) shortlists(ch *choice, next kernel.Tactic) bool {
	return c.options.Effort == backend.EffortExhaustive ||
		len(ch.actions) < shortlistLength && next.Cost <= shortlistSpread*ch.actions[0].tactic.Cost
}

func (ch *choice) final() *action {
	if ch.twin != nil {
		return ch.following(ch.twin.actions)[0]
	}
	return ch.actions[0]
}

// following returns the step's own action for each of its twin's.
func (ch *choice) following(actions []*action) (own []*action) {
	for _, a := range actions {
		if i := slices.IndexFunc(ch.actions, func(b *action) bool { return b.tactic.Name == a.tactic.Name }); i >= 0 {
			own = append(own, ch.actions[i])
			continue
		}
		ch.prefer(a.tactic.Name) // the key holds the tactics' names, so it is there
		own = append(own, newAction(ch.step, ch.tactics[0]))
	}
	return own
}

// layerOf describes a step without the sizes of its activations.
func layerOf(step *plan.Step) string {
	words := []string{step.Name, graph.OpName(step.Op)}
	for _, v := range step.Views() {
		words = append(words, v.DType.String())
	}
	return strings.Join(words, " ")
}

// timingKey describes everything that decides which tactic wins, and leaves out names, places and values.
func (c *compiler) timingKey(ch *choice) string {
	var key strings.Builder
	fmt.Fprint(&key, c.target.Arch, c.options.Effort, c.options.TimingRounds, c.options.Workspace)
	describeWork(&key, ch.step)
	for _, tactic := range ch.tactics {
		fmt.Fprintf(&key, " %s %.3g", tactic.Name, tactic.Cost)
	}
	return key.String()
}

func describeWork(text *strings.Builder, step *plan.Step) {
	if merged, ok := step.Op.(plan.Merged); ok {
		for _, part := range merged.Parts {
			describeWork(text, part)
		}
		return
	}
	formula := step.Epilogue
	if m, ok := step.Op.(ops.Map); ok {
		formula = m.Expr
	} else {
		attributes, _ := json.Marshal(step.Op) // an operator that has no such form is told apart by its tactics
		fmt.Fprintf(text, " %T%s", step.Op, attributes)
	}
	for _, v := range step.Views() {
		fmt.Fprintf(text, " %v %v%v", v.DType, v.Shape, v.Strides)
	}
	if formula != nil {
		for _, node := range formula.Nodes() {
			fmt.Fprint(text, " ", node.Op)
		}
	}
}
