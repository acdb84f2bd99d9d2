package simd

import "golang.org/x/sys/unix"

// permitTiles asks Linux to save the tile registers for this process.
func permitTiles() bool {
	const requestPermission, tileData = 0x1023, 18
	_, _, errno := unix.Syscall(unix.SYS_ARCH_PRCTL, requestPermission, tileData, 0)
	return errno == 0
}
