package cpu

import (
	"os"

	"golang.org/x/sys/unix"
)

// preferHugePages spares the misses in the address cache that streaming through weights would cause.
func preferHugePages(memory []byte) {
	skip := int(-uintptr(start(memory)) % uintptr(os.Getpagesize()))
	_ = unix.Madvise(memory[skip:], unix.MADV_HUGEPAGE) // it is only advice
}
