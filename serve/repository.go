package serve

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"connectrpc.com/connect"
)

// modelFiles are what a version's folder may hold, the preferred first. TensorRT's is listed so as to be refused with advice.
var modelFiles = []string{"model.engine", "model.onnx", "model.plan"}

type modelID struct {
	name    string
	version int
}

// location is a version's file. It changes whenever the file does.
type location struct {
	modelID
	path     string
	size     int64
	modified int64
}

// repository keeps the loaded models in step with a folder.
type repository struct {
	folder   string
	open     func(context.Context, location) (*model, error)
	log      *slog.Logger
	tried    map[modelID]location // also what failed, which is not tried again until it changes
	retiring sync.WaitGroup

	mu     sync.RWMutex
	loaded map[string]map[int]*model
}

func newRepository(folder string, open func(context.Context, location) (*model, error), log *slog.Logger) *repository {
	return &repository{folder: folder, open: open, log: log, tried: map[modelID]location{}, loaded: map[string]map[int]*model{}}
}

func (r *repository) scan() (map[modelID]location, error) {
	names, err := os.ReadDir(r.folder)
	if err != nil {
		return nil, err
	}
	found := map[modelID]location{}
	for _, name := range names {
		folder := filepath.Join(r.folder, name.Name())
		if info, err := os.Stat(folder); err != nil || !info.IsDir() || strings.HasPrefix(name.Name(), ".") {
			continue
		}
		versions, err := os.ReadDir(folder)
		if err != nil {
			return nil, err
		}
		for _, version := range versions {
			if at, ok := locate(folder, version.Name()); ok {
				found[at.modelID] = at
			}
		}
	}
	return found, nil
}

func locate(folder, version string) (location, bool) {
	number, err := strconv.Atoi(version)
	if err != nil || number < 0 || strconv.Itoa(number) != version {
		return location{}, false
	}
	for _, file := range modelFiles {
		path := filepath.Join(folder, version, file)
		if info, err := os.Stat(path); err == nil {
			return location{modelID{filepath.Base(folder), number}, path, info.Size(), info.ModTime().UnixNano()}, true
		}
	}
	return location{}, false
}

// loadAll is the first load, in which any failure counts.
func (r *repository) loadAll(ctx context.Context) error {
	if err := r.refresh(ctx); err != nil || len(r.tried) > 0 {
		return err
	}
	return fmt.Errorf("%s holds no models; they belong in NAME/VERSION/model.engine or model.onnx, such as resnet/1/model.engine", r.folder)
}

// watch returns when ctx is done.
func (r *repository) watch(ctx context.Context, interval time.Duration) {
	for tick := time.Tick(interval); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
			if err := r.refresh(ctx); err != nil {
				r.log.Error("what was loaded before stays in service", "error", err)
			}
		}
	}
}

// refresh loads before it unloads, so that a model that is being replaced always has a version.
func (r *repository) refresh(ctx context.Context) error {
	found, err := r.scan()
	if err != nil {
		return err
	}
	failing := map[string]bool{}
	for id, at := range found {
		if r.tried[id] != at {
			r.tried[id] = at
			if m, failure := r.open(ctx, at); failure != nil {
				err = errors.Join(err, failure)
			} else {
				r.replace(id, m)
			}
		}
		failing[id.name] = failing[id.name] || r.loaded[id.name][id.version] == nil
	}
	for id := range r.tried {
		if _, ok := found[id]; !ok && !failing[id.name] {
			delete(r.tried, id)
			r.replace(id, nil)
		}
	}
	return err
}

// replace puts m, or nothing, in a version's place. The model that was there finishes its requests.
func (r *repository) replace(id modelID, m *model) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.loaded[id.name] == nil {
		r.loaded[id.name] = map[int]*model{}
	}
	versions := r.loaded[id.name]
	if old := versions[id.version]; old != nil {
		r.retiring.Go(old.close)
	}
	if versions[id.version] = m; m == nil {
		delete(versions, id.version)
	}
}

// acquire finds a version, or the highest if none is given. The caller releases it.
func (r *repository) acquire(name, version string) (*model, error) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	var found *model
	for _, m := range r.loaded[name] {
		if m.version == version || version == "" && (found == nil || m.id.version > found.id.version) {
			found = m
		}
	}
	switch {
	case found != nil:
		found.users.Add(1)
		return found, nil
	case len(r.loaded[name]) == 0:
		return nil, failure(connect.CodeNotFound, "no model %.80q is loaded", name)
	}
	return nil, failure(connect.CodeNotFound, "model %q has no version %.20q", name, version)
}

func (r *repository) versions(name string) (versions []string) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	for _, number := range slices.Sorted(maps.Keys(r.loaded[name])) {
		versions = append(versions, strconv.Itoa(number))
	}
	return versions
}

func (r *repository) close() {
	for id := range r.tried {
		r.replace(id, nil)
	}
	r.retiring.Wait()
}
