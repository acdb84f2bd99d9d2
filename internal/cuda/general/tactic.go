package general

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/octane/octane/internal/cuda/kernel"
	"github.com/octane/octane/internal/plan"
)

func tactic(name string, cost float64, c config, j *job, grid, sharedBytes int) kernel.Tactic {
	return kernel.Tactic{Name: name, Cost: cost, Launches: func() []kernel.Launch { return []kernel.Launch{launch(c, j, grid, sharedBytes)} }}
}

// elementwiseTactic is a kernel with a thread for each of the output's vectors.
func elementwiseTactic(name string, step *plan.Step, target kernel.Target, instructions int, c config, j *job) kernel.Tactic {
	cost := estimate(target, step.Traffic(), j.vectors(), instructions)
	return tactic(fmt.Sprint(name, " x", j.shape()[len(j.shape())-1]), cost, c, j, plan.CeilDiv(j.vectors(), blockThreads), 0)
}

// A chain is named after its parts.
const partSeparator = " | "

// withParts adds the parts of the wanted chains to what the target wants.
func withParts(target kernel.Target) kernel.Target {
	for _, name := range target.Wanted {
		target.Wanted = append(slices.Clip(target.Wanted), strings.Split(name, partSeparator)[1:]...)
	}
	return target
}

// chain runs the cheapest tactic of each list in turn, or else the wanted combinations. It is nil if any list is empty.
func chain(name string, target kernel.Target, lists ...[]kernel.Tactic) (tactics []kernel.Tactic) {
	if slices.ContainsFunc(lists, func(list []kernel.Tactic) bool { return len(list) == 0 }) {
		return nil
	}
	if target.Wanted == nil {
		return []kernel.Tactic{join(name, each(lists, func(list []kernel.Tactic) kernel.Tactic {
			return slices.MinFunc(list, func(a, b kernel.Tactic) int { return cmp.Compare(a.Cost, b.Cost) })
		}))}
	}
	for _, wanted := range target.Wanted {
		names, parts := strings.Split(wanted, partSeparator), []kernel.Tactic(nil)
		for i, list := range lists[:min(len(lists), len(names)-1)] {
			if at := slices.IndexFunc(list, func(t kernel.Tactic) bool { return t.Name == names[1+i] }); at >= 0 {
				parts = append(parts, list[at])
			}
		}
		if len(parts) == len(lists) {
			tactics = append(tactics, join(name, parts))
		}
	}
	return tactics
}

func join(name string, parts []kernel.Tactic) kernel.Tactic {
	whole := kernel.Tactic{Name: name, Launches: func() []kernel.Launch {
		return slices.Concat(each(parts, func(part kernel.Tactic) []kernel.Launch { return part.Launches() })...)
	}}
	for _, part := range parts {
		whole.Name, whole.Cost = whole.Name+partSeparator+part.Name, whole.Cost+part.Cost
	}
	return whole
}

// estimate is the microseconds that threads take to move some bytes, each with the given number of instructions.
func estimate(target kernel.Target, bytes, threads, instructions int) float64 {
	const (
		launch          = 1.0
		bytesPerClock   = 19 // of each multiprocessor
		threadsPerClock = 110
		clocksAlone     = 2 // for an instruction of a warp that nothing overlaps
	)
	rate := clocksPerMicrosecond * float64(target.Multiprocessors)
	memory, issue := float64(bytes)/bytesPerClock/rate, float64(threads)*float64(instructions)/threadsPerClock/rate
	return launch + max(memory, issue) + min(memory, issue)/4 + float64(instructions)*clocksAlone/clocksPerMicrosecond
}
