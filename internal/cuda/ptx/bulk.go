package ptx

import "fmt"

// Barrier is an mbarrier: eight bytes of shared memory that count arrivals and copied bytes, phase by phase.
type Barrier Address

// BarrierBytes is the size of a Barrier.
const BarrierBytes = 8

// Slot is the barrier at a position in the array that starts with m.
func (m Barrier) Slot(index Value) Barrier { return Barrier(Address(m).Index(index, BarrierBytes)) }

// Init sets how many arrivals complete a phase.
func (m Barrier) Init(arrivals int) {
	m.base.b.emit(opcode{"mbarrier.init.shared::cta.b64"}, Address(m), arrivals)
}

// Arrive counts one arrival.
func (m Barrier) Arrive() {
	m.base.b.emit(opcode{"mbarrier.arrive.shared::cta.b64"}, symbol("_"), Address(m))
}

// ArriveExpecting counts one arrival, and holds the phase open until that many more bytes have been copied.
func (m Barrier) ArriveExpecting(bytes any) {
	m.base.b.emit(opcode{"mbarrier.arrive.expect_tx.shared::cta.b64"}, symbol("_"), Address(m), operand(U32, bytes))
}

// Wait blocks until the phase of the given parity is complete; parity 1 passes
// at once on a new barrier. It traps in the end, so that no fault can hang the GPU. It counts
// tries and not time, which also passes while another process has the GPU.
func (m Barrier) Wait(parity any) {
	b, done := m.base.b, m.base.b.newLabel()
	poll := func() {
		b.branch(done, b.define(Pred, opcode{"mbarrier.try_wait.parity.shared::cta.b64"}, Address(m), operand(U32, parity)), true)
	}
	poll()
	b.Repeat(0, 1<<26, 1, func(Value) { poll() })
	b.emit(opcode{"trap"})
	b.place(done)
}

// FenceAsync makes the thread's writes to shared memory visible to the copy engine and to wgmma.
func (b *Builder) FenceAsync() { b.emit(opcode{"fence.proxy.async.shared::cta"}) }

// TensorMap is a kernel parameter that describes a tensor to the bulk copy engine.
// Its coordinates are innermost first, and may be negative.
type TensorMap struct{ address Value }

// TensorMapParam declares the kernel's next parameter, a tensor map.
func (b *Builder) TensorMapParam() TensorMap {
	return TensorMap{b.define(U64, opcode{"cvta.param", U64}, b.define(U64, opcode{"mov", U64}, b.addParameter(128, 64)))}
}

// Prefetch starts fetching the descriptor itself.
func (t TensorMap) Prefetch() { t.address.b.emit(opcode{"prefetch.tensormap"}, bracket{t.address}) }

func (t TensorMap) at(coordinates []any) (rank string, place bracket) {
	registers := make(vector, len(coordinates))
	for i, x := range coordinates {
		registers[i] = t.address.b.Var(S32, x)
	}
	return fmt.Sprint(len(coordinates), "d"), bracket{t.address, registers}
}

// Load starts copying the box at the given coordinates to shared memory. The whole box counts towards done.
func (t TensorMap) Load(to Address, done Barrier, coordinates ...any) {
	rank, from := t.at(coordinates)
	t.address.b.emit(opcode{"cp.async.bulk.tensor", rank, "shared::cluster.global.mbarrier::complete_tx::bytes"}, to, from, Address(done))
}

// Warm starts moving the box at the given coordinates into the L2 cache.
func (t TensorMap) Warm(coordinates ...any) {
	rank, from := t.at(coordinates)
	t.address.b.emit(opcode{"cp.async.bulk.prefetch.tensor", rank, "L2.global"}, from)
}

// LoadIm2col is Load for an im2col map: it copies one filter tap, at the given spatial offsets, for a run of pixels.
func (t TensorMap) LoadIm2col(to Address, done Barrier, offsets []Value, coordinates ...any) {
	b := t.address.b
	rank, from := t.at(coordinates)
	narrow := make(vector, len(offsets))
	for i, offset := range offsets {
		narrow[i] = b.define(U16, opcode{"cvt", U16, U32}, offset)
	}
	b.emit(opcode{"cp.async.bulk.tensor", rank, "shared::cluster.global.im2col.mbarrier::complete_tx::bytes"}, to, from, Address(done), narrow)
}

// Store starts copying a box from shared memory to the given coordinates. What lies outside the tensor is dropped.
func (t TensorMap) Store(from Address, coordinates ...any) {
	rank, to := t.at(coordinates)
	t.address.b.emit(opcode{"cp.async.bulk.tensor", rank, "global.shared::cta.bulk_group"}, to, from)
}

// CommitStores closes a group of the thread's bulk stores.
func (b *Builder) CommitStores() { b.emit(opcode{"cp.async.bulk.commit_group"}) }

// AwaitStoreReads waits until at most the given number of groups still need their shared memory.
func (b *Builder) AwaitStoreReads(pending int) {
	b.emit(opcode{"cp.async.bulk.wait_group.read"}, pending)
}

// BulkLoad starts copying a multiple of 16 contiguous bytes from global to shared memory.
func BulkLoad(to, from Address, bytes any, done Barrier) {
	to.base.b.emit(opcode{"cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"}, to, from, operand(U32, bytes), Address(done))
}
