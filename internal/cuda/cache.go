package cuda

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"os"
	"path/filepath"
	"sync"
	"time"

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
	dir  string
	gpu  string // the model and the driver, which are part of every key
	trim func() // removes the stale entries, once
}

// staleAfter is how long an entry is kept without being used. Each new driver or release leaves all behind.
const staleAfter = 30 * 24 * time.Hour

func newDiskCache(dir, gpu string) diskCache {
	return diskCache{dir, gpu, sync.OnceFunc(func() {
		removeStale(filepath.Join(dir, cachedKernels))
		removeStale(filepath.Join(dir, cachedTimings))
	})}
}

// removeStale touches only files that are named as entries are, since the folder may be anybody's.
func removeStale(folder string) {
	files, _ := os.ReadDir(folder)
	for _, file := range files {
		digest, err := hex.DecodeString(file.Name())
		if err != nil || len(digest) != sha256.Size {
			continue
		}
		if info, err := file.Info(); err == nil && time.Since(info.ModTime()) > staleAfter {
			_ = os.Remove(filepath.Join(folder, file.Name()))
		}
	}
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
	_ = os.Chtimes(path, time.Time{}, time.Now())
	sum, content := data[:sha256.Size], data[sha256.Size:]
	return content, bytes.Equal(sum, checksum(path, content))
}

func (c diskCache) put(folder, key string, content []byte) {
	if c.dir == "" || os.MkdirAll(filepath.Join(c.dir, folder), 0o700) != nil {
		return
	}
	c.trim()
	path := c.path(folder, key)
	_ = atomicfile.Write(path, func(w io.Writer) error {
		_, err := w.Write(append(checksum(path, content), content...))
		return err
	})
}
