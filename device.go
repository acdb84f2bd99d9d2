package octane

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/octane/octane/internal/backend"
	"github.com/octane/octane/internal/cpu"
	"github.com/octane/octane/internal/cuda"
	"github.com/octane/octane/internal/cuda/driver"
)

// Device is the CPU or a GPU.
type Device struct {
	Name        string `json:"name"`        // "cpu" or "cuda:N"
	Description string `json:"description"` // the hardware, and the kernels that it runs
	backend     backend.Device
}

func deviceOf(d backend.Device) Device { return Device{d.Name(), d.Description(), d} }

// gpu is nil for the CPU.
func (d Device) gpu() (driver.Device, error) {
	switch b := d.backend.(type) {
	case nil:
		return nil, errors.New("the device is not open; get one from OpenDevice or Engine.Device")
	case backend.GPU:
		return b.Driver(), nil
	}
	return nil, nil
}

// openGPU is a variable so that tests can put a simulated GPU in its place.
var openGPU = cuda.Open

// OpenDevice finds a device by name: "cpu", "cuda", "cuda:N", or "auto" or "" for the first GPU if it
// is usable, and otherwise the CPU. A device needs no closing.
func OpenDevice(name string) (Device, error) {
	switch name {
	case "", "auto":
		if d, err := OpenDevice("cuda"); err == nil {
			return d, nil
		}
		fallthrough
	case "cpu":
		return deviceOf(cpu.Device()), nil
	case "cuda":
		name = "cuda:0"
	}
	number, isGPU := strings.CutPrefix(name, "cuda:")
	index, err := strconv.Atoi(number)
	if !isGPU || err != nil || index < 0 {
		return Device{}, fmt.Errorf("unknown device %q; use auto, cpu, cuda or cuda:N", name)
	}
	gpu, err := openGPU(index)
	if err != nil {
		return Device{}, fmt.Errorf("cannot use %s: %w", name, err)
	}
	return deviceOf(gpu), nil
}

// Devices lists the CPU, and then each usable GPU. The error says why there is no GPU, or why one is left out.
func Devices() ([]Device, error) {
	devices := []Device{deviceOf(cpu.Device())}
	count, err := driver.Count()
	for index := range count {
		if d, failure := OpenDevice(fmt.Sprint("cuda:", index)); failure != nil {
			err = errors.Join(err, failure)
		} else {
			devices = append(devices, d)
		}
	}
	return devices, err
}

// Options say where and how an engine runs. They are not stored in its file. The zero value gives the defaults.
type Options struct {
	// Device is a name that OpenDevice takes.
	Device string
	// Threads limits the CPU threads that one run uses. Zero means GOMAXPROCS.
	Threads int
	// Kernels forces a family of kernels, such as "portable", "avx2" or "dp4a". Empty means the device's best.
	Kernels string
	Effort  Effort
	// TimingRounds is how often each candidate kernel is timed. Zero means a few times.
	TimingRounds int
	// Workspace limits the bytes of temporary memory that one GPU kernel may use. Zero means no limit.
	Workspace int
}

// Effort is how much time is spent on choosing kernels. It never changes INT8 results.
type Effort = backend.Effort

// The levels of effort.
const (
	EffortDefault    = backend.EffortDefault    // time a shortlist of kernels
	EffortNone       = backend.EffortNone       // time nothing
	EffortExhaustive = backend.EffortExhaustive // time every kernel
)

func (o Options) open() (Device, error) {
	if min(o.Threads, o.TimingRounds, o.Workspace) < 0 {
		return Device{}, fmt.Errorf("threads (%d), timing rounds (%d) and workspace (%d) cannot be negative", o.Threads, o.TimingRounds, o.Workspace)
	}
	if o.Effort < EffortDefault || o.Effort > EffortExhaustive {
		return Device{}, fmt.Errorf("%d is not a level of effort", o.Effort)
	}
	return OpenDevice(o.Device)
}

func (o Options) backend() backend.Options {
	return backend.Options{Threads: o.Threads, Kernels: o.Kernels, Effort: o.Effort, TimingRounds: o.TimingRounds, Workspace: o.Workspace}
}

// OutOfMemoryError gives the bytes needed and available. Nothing is harmed: a smaller call may succeed.
type OutOfMemoryError = backend.OutOfMemoryError

// Err returns nil unless the device is a GPU that has faulted. Then only a new process can use it.
func (d Device) Err() error {
	gpu, ok := d.backend.(backend.GPU)
	if !ok {
		return nil
	}
	_, err := gpu.Driver().MemoryFree() // after a fault, every call of the driver fails
	return err
}
