package main

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"os"

	"github.com/octane/octane"
)

// The figures of mmdetection3d's KITTI configuration, in the order x, y, z.
var (
	low  = [3]float32{0, -39.68, -3}
	cell = [3]float32{0.16, 0.16, 4}
	grid = [3]int32{432, 496, 1}
)

const (
	pointsPerPillar = 32
	maxPillars      = 40000
)

// point is x, y and z in metres, and reflectance.
type point = [4]float32

// readScan reads a KITTI Velodyne file.
func readScan(path string) ([]point, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	size := binary.Size(point{})
	if len(data)%size != 0 {
		return nil, fmt.Errorf("%s is not a KITTI scan: its %d bytes are not a whole number of points", path, len(data))
	}
	points := make([]point, len(data)/size)
	_, err = binary.Decode(data, binary.LittleEndian, points)
	return points, err
}

// locate returns a point's cell as the network takes it: batch, z, y, x.
func locate(p point) (at [4]int32, inside bool) {
	for axis := range grid {
		position := math.Floor(float64((p[axis] - low[axis]) / cell[axis]))
		if !(position >= 0 && position < float64(grid[axis])) {
			return at, false
		}
		at[3-axis] = int32(position)
	}
	return at, true
}

// voxelise groups points into pillars, in the order in which it meets them, and drops those that do not fit.
func voxelise(points []point) (octane.Tensors, error) {
	var voxels []float32
	var counts, coors []int32
	pillars := map[[4]int32]int{}
	for _, p := range points {
		at, inside := locate(p)
		i, known := pillars[at]
		if !inside || !known && len(counts) == maxPillars {
			continue
		}
		if !known {
			i, pillars[at] = len(counts), len(counts)
			voxels, counts, coors = append(voxels, make([]float32, pointsPerPillar*len(p))...), append(counts, 0), append(coors, at[:]...)
		}
		if counts[i] < pointsPerPillar {
			copy(voxels[(i*pointsPerPillar+int(counts[i]))*len(p):], p[:])
			counts[i]++
		}
	}
	frame, errs := octane.Tensors{}, make([]error, 3)
	frame["voxels"], errs[0] = octane.NewTensor(octane.Shape{len(counts), pointsPerPillar, 4}, voxels)
	frame["num_points"], errs[1] = octane.NewTensor(octane.Shape{len(counts)}, counts)
	frame["coors"], errs[2] = octane.NewTensor(octane.Shape{len(counts), 4}, coors)
	return frame, errors.Join(errs...)
}
