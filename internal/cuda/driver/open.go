package driver

import (
	"errors"
	"fmt"
	"sync"
	"unsafe"
)

var (
	cuDriverGetVersion       = declare("cuDriverGetVersion")
	cuDeviceGetCount         = declare("cuDeviceGetCount")
	cuDeviceGet              = declare("cuDeviceGet")
	cuDeviceGetName          = declare("cuDeviceGetName")
	cuDeviceGetAttribute     = declare("cuDeviceGetAttribute")
	cuDeviceTotalMem         = declare("cuDeviceTotalMem_v2")
	cuDevicePrimaryCtxRetain = declare("cuDevicePrimaryCtxRetain")
)

// Values of CUdevice_attribute.
const (
	deviceClockKHz        = 13
	deviceMultiprocessors = 16
	deviceMemoryClockKHz  = 36
	deviceMemoryBusBits   = 37
	deviceL2Bytes         = 38
	deviceMajor           = 75
	deviceMinor           = 76
	deviceSharedPerSM     = 81
	deviceSharedOptIn     = 97
)

// gpu is a Device on a GPU's primary context, which other CUDA libraries in the process share.
type gpu struct {
	context    uintptr
	properties Properties
}

var (
	openLock sync.Mutex
	opened   = map[int]*gpu{}
)

// Count returns the number of GPUs. Where there is none, its error matches ErrNoDriver.
func Count() (int, error) {
	if err := start(); err != nil {
		return 0, err
	}
	var count int32
	err := cuDeviceGetCount.call(uintptr(unsafe.Pointer(&count)))
	return int(count), err
}

// Open returns the GPU with the given index. All callers share one Device, which lasts as long as the process.
func Open(index int) (Device, error) {
	count, err := Count()
	if err != nil {
		return nil, err
	}
	if index < 0 || index >= count {
		return nil, fmt.Errorf("there is no GPU %d: the driver shows %d, numbered from 0", index, count)
	}
	openLock.Lock()
	defer openLock.Unlock()
	if d := opened[index]; d != nil {
		return d, nil
	}
	var handle int32
	if err := cuDeviceGet.call(uintptr(unsafe.Pointer(&handle)), uintptr(index)); err != nil {
		return nil, err
	}
	d := new(gpu)
	if d.properties, err = describe(uintptr(handle)); err != nil {
		return nil, err
	}
	if err := cuDevicePrimaryCtxRetain.call(uintptr(unsafe.Pointer(&d.context)), uintptr(handle)); err != nil {
		return nil, err
	}
	opened[index] = d
	return d, nil
}

func describe(handle uintptr) (Properties, error) {
	var name [256]byte
	var version int32
	var memory int
	err := errors.Join(
		cuDeviceGetName.call(uintptr(unsafe.Pointer(&name)), uintptr(len(name)-1), handle),
		cuDriverGetVersion.call(uintptr(unsafe.Pointer(&version))),
		cuDeviceTotalMem.call(uintptr(unsafe.Pointer(&memory)), handle))
	attribute := func(which uintptr) int {
		var value int32
		err = errors.Join(err, cuDeviceGetAttribute.call(uintptr(unsafe.Pointer(&value)), which, handle))
		return int(value)
	}
	properties := Properties{
		Name:            goString(&name[0]),
		Capability:      attribute(deviceMajor)*10 + attribute(deviceMinor),
		DriverVersion:   int(version),
		Multiprocessors: attribute(deviceMultiprocessors),
		SharedPerBlock:  attribute(deviceSharedOptIn),
		SharedPerSM:     attribute(deviceSharedPerSM),
		L2Bytes:         attribute(deviceL2Bytes),
		MemoryBytes:     memory,
		ClockHz:         1000 * attribute(deviceClockKHz),
		Bandwidth:       2 * 1000 * attribute(deviceMemoryClockKHz) * attribute(deviceMemoryBusBits) / 8,
	}
	return properties, err
}

func (d *gpu) Properties() Properties { return d.properties }
