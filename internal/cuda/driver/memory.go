package driver

import (
	"errors"
	"unsafe"
)

var (
	cuMemAlloc                = declare("cuMemAlloc_v2")
	cuMemFree                 = declare("cuMemFree_v2")
	cuMemGetAddressRange      = declare("cuMemGetAddressRange_v2")
	cuPointerGetAttribute     = declare("cuPointerGetAttribute")
	cuMemGetInfo              = declare("cuMemGetInfo_v2")
	cuMemHostAlloc            = declare("cuMemHostAlloc")
	cuMemHostGetDevicePointer = declare("cuMemHostGetDevicePointer_v2")
	cuMemFreeHost             = declare("cuMemFreeHost")
	cuMemHostRegister         = declare("cuMemHostRegister_v2")
	cuMemHostUnregister       = declare("cuMemHostUnregister")
	cuMemcpyHtoDAsync         = declare("cuMemcpyHtoDAsync_v2")
	cuMemcpyDtoHAsync         = declare("cuMemcpyDtoHAsync_v2")
	cuMemcpyDtoDAsync         = declare("cuMemcpyDtoDAsync_v2")
	cuMemsetD8Async           = declare("cuMemsetD8Async")
)

const (
	hostPortable = 1 // CU_MEMHOSTALLOC_PORTABLE
	hostMapped   = 2 // CU_MEMHOSTALLOC_DEVICEMAP

	pointerInContext = 3 // CU_POINTER_ATTRIBUTE_DEVICE_POINTER
)

func (d *gpu) Alloc(bytes int) (Pointer, error) {
	var p Pointer
	err := d.call(cuMemAlloc, uintptr(unsafe.Pointer(&p)), uintptr(max(bytes, 1))) // the driver refuses zero
	return p, err
}

func (d *gpu) Free(p Pointer) error { return d.call(cuMemFree, uintptr(p)) }

func (d *gpu) Allocation(p Pointer) (Pointer, int, error) {
	var found struct {
		reachable, base Pointer
		bytes           int
	}
	// This fails for the memory of a GPU that this one cannot reach.
	err := d.quick(cuPointerGetAttribute, uintptr(unsafe.Pointer(&found.reachable)), pointerInContext, uintptr(p), 0)
	if err == nil {
		err = d.quick(cuMemGetAddressRange, uintptr(unsafe.Pointer(&found.base)), uintptr(unsafe.Pointer(&found.bytes)), uintptr(p), 0)
	}
	return found.base, found.bytes, err
}

func (d *gpu) MemoryFree() (int, error) {
	var free, total int
	err := d.call(cuMemGetInfo, uintptr(unsafe.Pointer(&free)), uintptr(unsafe.Pointer(&total)))
	return free, err
}

func (d *gpu) AllocPinned(bytes int) ([]byte, Pointer, error) {
	var host *byte
	var p Pointer
	size := max(bytes, 1)
	if err := d.call(cuMemHostAlloc, uintptr(unsafe.Pointer(&host)), uintptr(size), hostPortable|hostMapped); err != nil {
		return nil, 0, err
	}
	memory := unsafe.Slice(host, size)[:bytes]
	if err := d.call(cuMemHostGetDevicePointer, uintptr(unsafe.Pointer(&p)), uintptr(unsafe.Pointer(host)), 0); err != nil {
		return nil, 0, errors.Join(err, d.FreePinned(memory))
	}
	return memory, p, nil
}

func (d *gpu) FreePinned(memory []byte) error {
	return d.call(cuMemFreeHost, uintptr(unsafe.Pointer(unsafe.SliceData(memory))))
}

func (d *gpu) Pin(memory []byte) error {
	return d.call(cuMemHostRegister, uintptr(unsafe.Pointer(unsafe.SliceData(memory))), uintptr(len(memory)), hostPortable)
}

func (d *gpu) Unpin(memory []byte) error {
	return d.call(cuMemHostUnregister, uintptr(unsafe.Pointer(unsafe.SliceData(memory))))
}

func (d *gpu) Upload(to Pointer, from []byte, s Stream) error {
	if len(from) == 0 {
		return nil
	}
	return d.quick(cuMemcpyHtoDAsync, uintptr(to), uintptr(unsafe.Pointer(&from[0])), uintptr(len(from)), uintptr(s))
}

func (d *gpu) Download(to []byte, from Pointer, s Stream) error {
	if len(to) == 0 {
		return nil
	}
	return d.quick(cuMemcpyDtoHAsync, uintptr(unsafe.Pointer(&to[0])), uintptr(from), uintptr(len(to)), uintptr(s))
}

func (d *gpu) Copy(to, from Pointer, bytes int, s Stream) error {
	if bytes == 0 {
		return nil
	}
	return d.quick(cuMemcpyDtoDAsync, uintptr(to), uintptr(from), uintptr(bytes), uintptr(s))
}

func (d *gpu) Fill(to Pointer, value byte, bytes int, s Stream) error {
	if bytes == 0 {
		return nil
	}
	return d.quick(cuMemsetD8Async, uintptr(to), uintptr(value), uintptr(bytes), uintptr(s))
}
