package emulate

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"time"
)

// newCertificate returns a certificate for loopback, and a temporary file with the
// authority that signed it. Neither private key leaves this process. There are two
// certificates because some TLS libraries refuse a server that is its own authority.
func newCertificate() (*tls.Certificate, string, error) {
	authority, err := issue(&x509.Certificate{
		Subject:  pkix.Name{CommonName: "tsgate emulator authority"},
		KeyUsage: x509.KeyUsageCertSign,
		IsCA:     true, BasicConstraintsValid: true,
	}, nil)
	if err != nil {
		return nil, "", err
	}
	leaf, err := issue(&x509.Certificate{
		Subject:     pkix.Name{CommonName: "localhost"},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		DNSNames:    []string{"localhost"},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback},
	}, authority)
	if err != nil {
		return nil, "", err
	}

	file, err := os.CreateTemp("", "tsgate-ca-*.pem")
	if err != nil {
		return nil, "", err
	}
	if err := errors.Join(pem.Encode(file, &pem.Block{Type: "CERTIFICATE", Bytes: authority.Leaf.Raw}), file.Close()); err != nil {
		return nil, "", errors.Join(err, os.Remove(file.Name()))
	}
	return leaf, file.Name(), nil
}

// issue makes a certificate with a new key, valid for a year. With no issuer, it signs itself.
func issue(template *x509.Certificate, issuer *tls.Certificate) (*tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	if issuer == nil {
		issuer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().AddDate(1, 0, 0)
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.Leaf, key.Public(), issuer.PrivateKey)
	if err != nil {
		return nil, err
	}
	parsed, err := x509.ParseCertificate(der)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: parsed}, err
}

// trustEnv returns the variables that make common clients trust the authority in caFile.
func trustEnv(caFile string, otlp bool) []string {
	env := []string{
		"TSGATE_CA_FILE=" + caFile,
		"SSL_CERT_FILE=" + caFile, // OpenSSL and Go
		"NODE_EXTRA_CA_CERTS=" + caFile,
		"GRPC_DEFAULT_SSL_ROOTS_FILE_PATH=" + caFile,
		"REQUESTS_CA_BUNDLE=" + caFile, // Python
		"CURL_CA_BUNDLE=" + caFile,
	}
	if otlp {
		env = append(env, "OTEL_EXPORTER_OTLP_METRICS_CERTIFICATE="+caFile)
	}
	return env
}
