package ptx

import "fmt"

func (b *Builder) newLabel() symbol {
	b.labels++
	return symbol(fmt.Sprint("L", b.labels))
}

func (b *Builder) place(label symbol) { b.body = append(b.body, instruction{label: label}) }

// branch jumps where the condition has the given value; always, if it is the zero Value.
func (b *Builder) branch(to symbol, condition Value, when bool) {
	if b.guard.Valid() {
		panic("ptx: a branch inside Guard")
	}
	b.body = append(b.body, instruction{guard: condition, negated: !when, op: opcode{"bra"}, operands: []any{to}})
}

// Guard predicates each instruction of body, which must not branch. Where the condition
// fails, the registers that body would have written keep what they held. The zero Value always holds.
func (b *Builder) Guard(condition Value, body func()) {
	outer := b.guard
	b.guard = Value{}
	b.guard = All(outer, condition)
	body()
	b.guard = outer
}

// All is the conjunction of conditions. It skips zero Values, and is one if all are.
func All(conditions ...Value) Value {
	var all Value
	for _, condition := range conditions {
		if all.Valid() && condition.Valid() {
			all = all.And(condition)
		} else if condition.Valid() {
			all = condition
		}
	}
	return all
}

// If runs body in the threads where the condition holds.
func (b *Builder) If(condition Value, body func()) {
	end := b.newLabel()
	b.branch(end, condition, false)
	body()
	b.place(end)
}

// IfElse runs yes in the threads where the condition holds, and no in the others.
func (b *Builder) IfElse(condition Value, yes, no func()) {
	end := b.newLabel()
	b.If(condition, func() {
		yes()
		b.branch(end, Value{}, true)
	})
	no()
	b.place(end)
}

// DoWhile runs body once, and again for as long as it returns true.
func (b *Builder) DoWhile(body func() (again Value)) {
	top := b.newLabel()
	b.place(top)
	b.emit(opcode{`.pragma "nounroll"`}) // generators unroll in Go, where they mean to
	b.branch(top, body(), true)
}

// Repeat runs body for i = from; i < to; i += step, and at least once.
func (b *Builder) Repeat(from, to, step any, body func(i Value)) {
	i := b.Var(U32, from)
	b.DoWhile(func() Value {
		body(i)
		i.Set(i.Add(step))
		return i.Lt(to)
	})
}

// For runs body for i = from; i < to; i += step.
func (b *Builder) For(from, to, step any, body func(i Value)) {
	b.If(b.Var(U32, from).Lt(to), func() { b.Repeat(from, to, step, body) })
}

// ExitIf ends the threads where the condition holds.
func (b *Builder) ExitIf(condition Value) { b.Guard(condition, func() { b.emit(opcode{"ret"}) }) }

// SyncBlock waits for every thread of the block.
func (b *Builder) SyncBlock() { b.emit(opcode{"bar.sync"}, 0) }

// SyncWarp waits for every lane of the warp.
func (b *Builder) SyncWarp() { b.emit(opcode{"bar.warp.sync"}, -1) }

// Sync waits until the given number of threads have reached a named barrier, from 1 to 15.
func (b *Builder) Sync(barrier any, threads int) {
	b.emit(opcode{"bar.sync"}, operand(U32, barrier), threads)
}

// Arrive counts the warp in at a named barrier without waiting.
func (b *Builder) Arrive(barrier any, threads int) {
	b.emit(opcode{"bar.arrive"}, operand(U32, barrier), threads)
}

// ReleaseDependents lets the next kernel start. Only Hopper overlaps kernels.
func (b *Builder) ReleaseDependents() {
	if b.Arch == Hopper {
		b.emit(opcode{"griddepcontrol.launch_dependents"})
	}
}

// AwaitPrevious waits for the earlier kernels to finish. Until then, a kernel
// may read constants only, and may write nothing in global memory.
func (b *Builder) AwaitPrevious() {
	if b.Arch == Hopper {
		b.emit(opcode{"griddepcontrol.wait"})
	}
}

// elected is the result of elect.sync.
type elected Value

// Elect holds in one lane of the warp.
func (b *Builder) Elect() Value {
	chosen := b.Register(Pred)
	b.emit(opcode{"elect.sync"}, elected(chosen), -1)
	return chosen
}

// ShuffleFrom is the 32-bit v of the given lane.
func (v Value) ShuffleFrom(lane any) Value { return v.shuffle("idx", lane) }

// ShuffleXor is the 32-bit v of the lane whose number differs in the bits of mask.
func (v Value) ShuffleXor(mask any) Value { return v.shuffle("bfly", mask) }

func (v Value) shuffle(mode string, lane any) Value {
	return v.b.define(v.Type, opcode{"shfl.sync", mode, "b32"}, v, operand(U32, lane), WarpSize-1, -1)
}
