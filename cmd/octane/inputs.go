package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/octane/octane"
	"github.com/octane/octane/dataset"
	"github.com/octane/octane/npy"
	"github.com/octane/octane/preprocess"
)

// splitInput takes NAME=FILE apart. Either may hold "=", so it looks for the split that names a file.
func splitInput(arg string) (name, path string, err error) {
	for path, more := arg, true; more; _, path, more = strings.Cut(path, "=") {
		if _, err = os.Stat(path); err == nil {
			return strings.TrimSuffix(arg[:len(arg)-len(path)], "="), path, nil
		}
	}
	return "", "", err
}

// checkFiles reports a missing input before a build has taken any time.
func checkFiles(args []string) error {
	for _, arg := range args {
		if _, _, err := splitInput(arg); err != nil {
			return err
		}
	}
	return nil
}

// loadArrays reads one file with all the inputs, or a NAME=FILE.npy for each.
func loadArrays(args []string, ports []octane.Port) (octane.Tensors, error) {
	inputs := octane.Tensors{}
	for _, arg := range args {
		name, path, err := splitInput(arg)
		switch {
		case err != nil:
			return nil, err
		case name == "" && len(args) == 1:
			return dataset.Load(path, ports)
		case name == "":
			return nil, fmt.Errorf("%s: give one .npz file, or NAME=FILE.npy for each input, or only images", arg)
		case inputs[name] != nil:
			return nil, fmt.Errorf("input %q is given twice", name)
		}
		arrays, err := npy.Load(path)
		if err != nil {
			return nil, err
		}
		if inputs[name] = arrays[""]; inputs[name] == nil {
			return nil, fmt.Errorf("%s is an .npz file, whose arrays have names already; leave out %q", path, name+"=")
		}
	}
	return inputs, nil
}

// openImages joins image files, folders and lists into one set.
func openImages(args []string, inputs []octane.Port, preprocessing dataset.Preprocessing) (*dataset.Set, error) {
	var files []string
	for _, arg := range args {
		if preprocess.IsImageName(arg) {
			files = append(files, arg)
			continue
		}
		set, err := dataset.Open(arg, inputs, preprocessing)
		if err != nil {
			return nil, err
		}
		if set.Images == nil {
			return nil, fmt.Errorf("%s holds several batches of arrays; run takes one .npz file", arg)
		}
		files = append(files, set.Images...)
	}
	return dataset.Images(files, inputs, preprocessing)
}
