package sim

const (
	sharedBase = 1024 // the address of a block's shared memory; hardware too reserves what lies below
	chunkBytes = 16   // the unit in which the copy engine and the tensor cores move data
)

// shared is a block's shared memory.
type shared struct {
	data, writers []byte
	chunks        []chunk
	fences        int // how many proxy fences the block has run
}

type chunk struct {
	readers int // products and bulk stores under way
	needs   int // the count of fences from which those may read it
}

func newShared(size int) *shared {
	return &shared{data: make([]byte, size), writers: make([]byte, size), chunks: make([]chunk, size/chunkBytes+1)}
}

func (s *shared) reset() {
	clear(s.writers)
	clear(s.chunks)
}

func (s *shared) offset(address uint64, size int) int {
	offset := int(uint32(address)) - sharedBase
	if offset < 0 || offset+size > len(s.data) {
		fail("%d bytes at offset %d are out of bounds of %d bytes of shared memory", size, offset, len(s.data))
	}
	requireAligned(address, size)
	return offset
}

// read returns up to a chunk.
func (s *shared) read(address uint64, size int) (data []byte, defined bool) {
	offset := s.offset(address, size)
	all := kernel
	for _, writer := range s.writers[offset:][:size] {
		all &= writer
	}
	return s.data[offset:][:size], all != nobody
}

// write returns up to a chunk for a thread to overwrite.
func (s *shared) write(address uint64, size int, defined bool) []byte {
	offset := s.offset(address, size)
	c := &s.chunks[offset/chunkBytes]
	if c.readers > 0 {
		fail("shared memory at offset %d is overwritten while a product or a bulk store still reads it", offset)
	}
	c.needs = s.fences + 1
	writer := nobody
	if defined {
		writer = kernel
	}
	fill(s.writers[offset:][:size], writer)
	return s.data[offset:][:size]
}

// writeAsync is write for the copy engine, which needs no fence.
func (s *shared) writeAsync(address uint64, defined bool) []byte {
	data := s.write(address, chunkBytes, defined)
	s.chunkAt(address).needs = 0
	return data
}

// readAsync is read for the copy engine and the tensor cores. The chunk is held until the group is over.
func (s *shared) readAsync(address uint64, g *group) (data []byte, defined bool) {
	data, defined = s.read(address, chunkBytes)
	c := s.chunkAt(address)
	if defined && c.needs > s.fences {
		fail("shared memory at offset %d was written by a thread, and no fence.proxy.async followed", address-sharedBase)
	}
	c.readers++
	g.held = append(g.held, c)
	return data, defined
}

func (s *shared) chunkAt(address uint64) *chunk { return &s.chunks[(address-sharedBase)/chunkBytes] }

// swizzle permutes the chunks within rows of the given width, by the address bits from 128 up. Width 0 permutes nothing.
func swizzle(address uint64, width int) uint64 {
	return address ^ address>>7&uint64(max(width/chunkBytes-1, 0))<<4
}

// group is asynchronous work that is committed and awaited together.
type group struct {
	held   []*chunk
	finish []func()
}

// queue holds the groups under way. They end as late as they may.
type queue struct {
	open      group
	committed []group
}

func (q *queue) commit() { q.committed, q.open = append(q.committed, q.open), group{} }

func (q *queue) await(pending int) {
	for ; len(q.committed) > pending; q.committed = q.committed[1:] {
		for _, c := range q.committed[0].held {
			c.readers--
		}
		for _, finish := range q.committed[0].finish {
			finish()
		}
	}
}
