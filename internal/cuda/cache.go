package cuda

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"os"
	"path/filepath"

	"github.com/octane/octane/internal/atomicfile"
)

// CacheDir is where compiled kernels and timings are kept. It is empty where they are not.
func CacheDir() string {
	switch dir := os.Getenv("OCTANE_CACHE"); dir {
	case "off":
		return ""
	case "":
		if dir, err := os.UserCacheDir(); err == nil {
			return filepath.Join(dir, "octane")
		}
		return ""
	default:
		return dir
	}
}

// diskCache holds one file for each entry, so processes share it without locks.
// An entry that cannot be read or written, or is damaged, only costs the time to make it again.
type diskCache struct {
	dir string
	gpu string // the model and the driver, which are part of every key
}

// The cache's folders.
const (
	cachedKernels = "kernels"
	cachedTimings = "timings"
)

func (c diskCache) path(folder, key string) string {
	digest := sha256.Sum256([]byte(c.gpu + "\n" + key))
	return filepath.Join(c.dir, folder, hex.EncodeToString(digest[:]))
}

// checksum covers the file's name too, which exposes an entry that was copied over another.
func checksum(path string, content []byte) []byte {
	digest := sha256.Sum256(append([]byte(filepath.Base(path)), content...))
	return digest[:]
}

func (c diskCache) get(folder, key string) ([]byte, bool) {
	if c.dir == "" {
		return nil, false
	}
	path := c.path(folder, key)
	data, err := os.ReadFile(path)
	if err != nil || len(data) < sha256.Size {
		return nil, false
	}
	sum, content := data[:sha256.Size], data[sha256.Size:]
	return content, bytes.Equal(sum, checksum(path, content))
}

func (c diskCache) put(folder, key string, content []byte) {
	if c.dir == "" || os.MkdirAll(filepath.Join(c.dir, folder), 0o700) != nil {
		return
	}
	path := c.path(folder, key)
	_ = atomicfile.Write(path, func(w io.Writer) error {
		_, err := w.Write(append(checksum(path, content), content...))
		return err
	})
}
