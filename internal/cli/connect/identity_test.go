package connect

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// stubMetadata leaves a stub with these answers as the only source of credentials.
func stubMetadata(t *testing.T, answers map[string]string) (url string) {
	stub := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if answer, known := answers[strings.TrimPrefix(r.URL.Path, "/computeMetadata/v1/")]; known {
			fmt.Fprint(w, answer)
		} else {
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(stub.Close)
	t.Setenv("GCE_METADATA_HOST", stub.Listener.Addr().String())
	for _, name := range []string{"HOME", "APPDATA"} {
		t.Setenv(name, t.TempDir())
	}
	for _, name := range []string{"GOOGLE_APPLICATION_CREDENTIALS", "GOOGLE_CLOUD_PROJECT"} {
		t.Setenv(name, "")
	}
	return stub.URL
}

func TestLocationIsTheClustersOrElseTheMachinesRegion(t *testing.T) {
	const zone, cluster = "instance/zone", "instance/attributes/cluster-location"
	for want, answers := range map[string]map[string]string{
		"us-central1-a": {zone: "projects/1/zones/us-central1-c", cluster: "us-central1-a"},
		"us-central1":   {zone: "projects/1/zones/us-central1-c"},
		"":              nil,
	} {
		stubMetadata(t, answers)
		location, err := Location(t.Context())
		require.NoError(t, err)
		assert.Equal(t, want, location)
	}
}

func TestAKeyFileThatIsMountedLateGivesItsProject(t *testing.T) {
	url, path := stubMetadata(t, map[string]string{"project/project-id": "of-the-machine"}), filepath.Join(t.TempDir(), "key.json")
	t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", path)
	creds := Patient(Write)
	_, err := Project(t.Context(), creds)
	require.ErrorContains(t, err, "key.json", "the machine's account is not the one that was asked for")

	key, err := rsa.GenerateKey(rand.Reader, 1024)
	require.NoError(t, err)
	text, err := json.Marshal(map[string]string{
		"type": "service_account", "project_id": "of-the-key", "client_email": "a@example.com", "token_uri": url,
		"private_key": string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})),
	})
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, text, 0o600))
	project, err := Project(t.Context(), creds)
	require.NoError(t, err)
	assert.Equal(t, "of-the-key", project)
}
