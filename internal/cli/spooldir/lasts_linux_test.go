package spooldir

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"golang.org/x/sys/unix"
)

func TestOnlyAPlatformsOwnDiskDoesNotLast(t *testing.T) {
	for _, c := range []struct {
		variable   string
		fileSystem uint32
		lasts      bool
	}{
		{"HOME", unix.OVERLAYFS_SUPER_MAGIC, true},
		{"KUBERNETES_SERVICE_HOST", unix.OVERLAYFS_SUPER_MAGIC, false},
		{"KUBERNETES_SERVICE_HOST", unix.EXT4_SUPER_MAGIC, true},
		{"CLOUD_RUN_JOB", unix.EXT4_SUPER_MAGIC, false},
		{"K_SERVICE", unix.TMPFS_MAGIC, false},
		{"CLOUD_RUN_JOB", unix.NFS_SUPER_MAGIC, true},
	} {
		env := map[string]string{c.variable: "set"}
		assert.Equal(t, c.lasts, lastsOn(c.fileSystem, func(name string) string { return env[name] }), c)
	}
}
