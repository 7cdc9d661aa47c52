// Package volatile simulates a power cut, with no special privilege.
//
// A killed process loses nothing that it has written, since the kernel still
// has it. So [BuildNATS] builds a NATS server whose files log how to undo each
// write until it is flushed, and after the kill [Cut] undoes those writes.
//
// All that was not flushed is lost, and never a part of it. Making, renaming
// and removing a file count as flushed at once.
package volatile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// Cut takes each file under data back to its last flush. No process may be
// using the files, or the logs in undoFolder.
func Cut(data, undoFolder string) error {
	err := filepath.Walk(data, func(path string, info fs.FileInfo, err error) error {
		if err != nil || !info.Mode().IsRegular() {
			return err
		}
		undos, err := readUndos(undoLog(undoFolder, info))
		if err != nil {
			return err
		}
		return rollBack(path, undos)
	})
	if err != nil {
		return fmt.Errorf("cut the power: %w", err)
	}
	return Flush(undoFolder)
}

// Flush makes all that has been written safe from a [Cut], as the kernel does
// in its own time.
func Flush(undoFolder string) error {
	logs, err := os.ReadDir(undoFolder)
	if err != nil {
		return err
	}
	for _, log := range logs {
		if err := os.RemoveAll(filepath.Join(undoFolder, log.Name())); err != nil {
			return err
		}
	}
	return nil
}

func readUndos(log string) ([]undo, error) {
	text, err := os.ReadFile(log)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var undos []undo
	for line := range bytes.Lines(text) {
		// A kill can tear a line, whose change was then never made. The next
		// process goes on behind the tear, where its line has the last brace.
		var u undo
		if json.Unmarshal(line[max(bytes.LastIndexByte(line, '{'), 0):], &u) == nil {
			undos = append(undos, u)
		}
	}
	return undos, err
}

func rollBack(path string, undos []undo) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	for _, u := range slices.Backward(undos) {
		_, err := file.WriteAt(u.Old, u.Offset)
		if err == nil {
			err = file.Truncate(u.Size)
		}
		if err != nil {
			return errors.Join(err, file.Close())
		}
	}
	return file.Close()
}
