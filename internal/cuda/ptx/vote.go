package ptx

// Ballot has a bit set for each lane of the warp in which the condition holds. The whole warp must ask.
func Ballot(condition Value) Value {
	return condition.b.define(U32, opcode{"vote.sync.ballot.b32"}, condition, -1)
}

// CountOnes is the number of bits that are set in a 32-bit integer.
func (v Value) CountOnes() Value { return v.b.define(U32, opcode{"popc.b32"}, v) }
