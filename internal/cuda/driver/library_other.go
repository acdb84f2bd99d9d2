//go:build !linux && !windows

package driver

import "errors"

var errPlatform = errors.New("there is one only for Linux and Windows")

func openLibrary() (uintptr, error) { return 0, errPlatform }

func findSymbol(uintptr, string) (uintptr, error) { return 0, errPlatform }
