package dataset

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/octane/octane"
	"github.com/octane/octane/preprocess"
)

const noLabel = -1

// labelled matches a line that ends in a class's number, after a space, tab, comma or semicolon.
var labelled = regexp.MustCompile(`^(?:(.*?)[\s,;]+)?"?(\d{1,9})"?$`)

// eachLine visits the lines of a text file that are neither blank nor comments.
func eachLine(name string, visit func(line string) error) error {
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	lines := bufio.NewScanner(transform.NewReader(file, unicode.BOMOverride(transform.Nop)))
	lines.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		if at := bytes.IndexAny(data, "\r\n"); at >= 0 && at+1 < len(data) && data[at] == '\r' && data[at+1] != '\n' {
			return at + 1, data[:at], nil // as spreadsheets on a Mac end a line
		}
		return bufio.ScanLines(data, atEOF)
	})
	for number := 1; lines.Scan(); number++ {
		if line := strings.TrimSpace(lines.Text()); line != "" && line[0] != '#' {
			if err := visit(line); err != nil {
				return fmt.Errorf("%s:%d: %w", name, number, err)
			}
		}
	}
	if err := lines.Err(); err != nil {
		return fmt.Errorf("%s is not a text file of short lines: %w", name, err)
	}
	return nil
}

// splitEntry takes apart a line of the form "FILE", "FILE LABEL" or "LABEL".
func splitEntry(line string) (file string, label int) {
	file, label = line, noLabel
	if parts := labelled.FindStringSubmatch(line); parts != nil {
		file = parts[1]
		label, _ = strconv.Atoi(parts[2])
	}
	return strings.ReplaceAll(strings.Trim(file, `"`), `\`, "/"), label
}

func openList(list string, inputs []octane.Port, preprocessing Preprocessing) (*Set, error) {
	var images []string
	var labels []int
	err := eachLine(list, func(line string) error {
		file, label := splitEntry(line)
		if !preprocess.IsImageName(file) {
			return fmt.Errorf("%.40q is not an image's name; data is a folder, a list of images, or an .npy or .npz file", line)
		}
		found, err := locate(file, list)
		if images = append(images, found); label != noLabel {
			labels = append(labels, label)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	if len(images) == 0 {
		return nil, fmt.Errorf("%s lists no images", list)
	}
	if len(labels) > 0 && len(labels) < len(images) {
		return nil, fmt.Errorf("%s gives labels for only %d of its %d images", list, len(labels), len(images))
	}
	set, err := Images(images, inputs, preprocessing)
	if err == nil {
		set.Labels = labels
	}
	return set, err
}

// locate looks beside the list, in the folder named after it (val/ for val.txt), and in the working folder.
func locate(file, list string) (string, error) {
	places := []string{file}
	if !filepath.IsAbs(file) {
		places = []string{filepath.Join(filepath.Dir(list), file), filepath.Join(strings.TrimSuffix(list, filepath.Ext(list)), file), file}
	}
	for _, place := range places {
		if _, err := os.Stat(place); err == nil {
			return place, nil
		}
	}
	return "", fmt.Errorf("the image is not at any of %q", places)
}

// ReadLabels sets the labels from a text file. Its lines are either "FILE LABEL", where FILE
// is the end of an image's path, or just "LABEL", in the order of the samples.
func (s *Set) ReadLabels(name string) error {
	var labels []int
	byFile := map[string]int{}
	err := eachLine(name, func(line string) error {
		file, label := splitEntry(line)
		if label == noLabel {
			return fmt.Errorf("%.40q does not end in the number of a class", line)
		}
		if labels = append(labels, label); file != "" {
			byFile[path.Clean(file)] = label
		}
		return nil
	})
	if err != nil {
		return err
	}
	if len(byFile) > 0 && s.Images != nil {
		labels = make([]int, s.Len)
		for i, image := range s.Images {
			if labels[i] = labelOf(filepath.ToSlash(image), byFile); labels[i] == noLabel {
				return fmt.Errorf("%s has no label for %s", name, image)
			}
		}
	}
	if len(labels) != s.Len {
		return fmt.Errorf("%s has %d labels, but there are %d samples", name, len(labels), s.Len)
	}
	s.Labels = labels
	return nil
}

func labelOf(image string, byFile map[string]int) int {
	for more := true; more; _, image, more = strings.Cut(image, "/") {
		if label, ok := byFile[image]; ok {
			return label
		}
	}
	return noLabel
}

// LabelByFolder numbers the images' folders in the order of their names, as torchvision's ImageFolder does.
// There must be one for each class.
func (s *Set) LabelByFolder(classes int) error {
	var folders []string
	for _, image := range s.Images {
		folders = append(folders, filepath.Dir(image))
	}
	sorted := slices.Compact(slices.Sorted(slices.Values(folders)))
	if len(sorted) != classes || classes == 0 {
		return errors.New("it has no folder of images for each class")
	}
	s.Labels = make([]int, s.Len)
	for i, folder := range folders {
		s.Labels[i], _ = slices.BinarySearch(sorted, folder)
	}
	return nil
}

// ReadClasses reads the names of a classifier's classes, one a line.
func ReadClasses(name string) (classes []string, err error) {
	err = eachLine(name, func(line string) error {
		classes = append(classes, line)
		return nil
	})
	if err == nil && classes == nil {
		err = fmt.Errorf("%s names no classes", name)
	}
	return classes, err
}
