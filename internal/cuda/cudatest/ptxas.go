package cudatest

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
)

var (
	targetPattern = regexp.MustCompile(`\.target (\w+)`)
	assembled     sync.Map // the digests of the kernels that have passed
)

// assemble runs ptxas as the driver's linker would, and returns its warnings.
func assemble(ptx, scratch string) (warnings string, err error) {
	programs, digest := filepath.SplitList(os.Getenv("OCTANE_TEST_PTXAS")), sha256.Sum256([]byte(ptx))
	if _, done := assembled.Load(digest); done || len(programs) == 0 {
		return "", nil
	}
	target := targetPattern.FindStringSubmatch(ptx)
	if target == nil {
		return "", fmt.Errorf("the kernel names no target: %.80q", ptx)
	}
	for _, program := range programs {
		command := exec.Command(program, "-c", "--warn-on-spills", "-arch", target[1], "-o", filepath.Join(scratch, "kernel.o"), "-")
		command.Stdin = strings.NewReader(ptx)
		output, err := command.CombinedOutput()
		if err == nil {
			assembled.Store(digest, true)
			return strings.TrimSpace(string(output)), nil
		}
		if !strings.Contains(string(output), "is not defined for option") {
			return "", fmt.Errorf("%s: %w\n%s", program, err, output)
		}
	}
	return "", fmt.Errorf("no program in OCTANE_TEST_PTXAS knows %s", target[1])
}
