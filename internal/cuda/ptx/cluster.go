package ptx

// Cluster makes each so many consecutive blocks run at the same time, within reach of each other's shared memory. It needs Hopper.
func (b *Builder) Cluster(blocks int) { b.clusterBlocks = blocks }

// SyncCluster waits for every thread of the cluster.
func (b *Builder) SyncCluster() {
	b.emit(opcode{"barrier.cluster.arrive.aligned"})
	b.emit(opcode{"barrier.cluster.wait.aligned"})
}

// InBlock is the same place in the shared memory of one of the cluster's blocks. Only Send can use it.
func (a Address) InBlock(rank Value) Address {
	a.base = a.base.b.define(U32, opcode{"mapa.shared::cluster", U32}, a.base, rank)
	return a
}

// Send starts writing 1, 2 or 4 adjacent words to a block of the cluster. They count towards a barrier of that block.
func (a Address) Send(done Barrier, values ...Value) {
	width, from := vectorOperand(values)
	a.base.b.emit(opcode{"st.async.weak.shared::cluster.mbarrier::complete_tx::bytes", width, "b32"}, a, from, Address(done))
}
