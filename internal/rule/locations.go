package rule

import (
	"regexp"
	"strings"
)

// Place is how sure tsgate is that the service knows a location.
type Place int

// Places.
const (
	KnownPlace Place = iota
	// PlausiblePlace has the shape of a location. The service publishes no list, and any list ages.
	PlausiblePlace
	NoPlace
)

// PlaceOf judges the value of a location label.
func PlaceOf(location string) Place {
	if regions[location] || location == "global" {
		return KnownPlace
	}
	// The service does not check a zone's suffix: us-east1-1 has passed.
	if i := strings.LastIndexByte(location, '-'); i > 0 && regions[location[:i]] && isWord(location[i+1:]) {
		return KnownPlace
	}
	if region, ok := strings.CutPrefix(location, "aws:"); ok && isAWSRegion(region) {
		return KnownPlace
	}
	if plausible.MatchString(location) || isAWSRegion(location) {
		return PlausiblePlace
	}
	return NoPlace
}

// plausible matches a Google region or zone, a multi-region, or an Azure region.
var plausible = regexp.MustCompile(`^([a-z]+-[a-z]+[0-9]+(-[a-z0-9]+)?|us|eu|europe|asia|(nam|eur|asia)[0-9]+|azure:[a-z0-9-]+)$`)

// isAWSRegion matches us-east-1, us-gov-west-1 and their zones, such as us-east-1a.
func isAWSRegion(s string) bool {
	last := strings.LastIndexByte(s, '-')
	if last < 4 || s[2] != '-' || last == len(s)-1 || s[last+1] < '0' || s[last+1] > '9' {
		return false
	}
	for part := range strings.SplitSeq(s, "-") {
		if !isWord(part) {
			return false
		}
	}
	return true
}

func isWord(s string) bool {
	for _, c := range []byte(s) {
		if (c < 'a' || c > 'z') && (c < '0' || c > '9') {
			return false
		}
	}
	return s != ""
}

// From the regional endpoints in Google's API discovery documents, November 2026.
var regions = func() map[string]bool {
	m := map[string]bool{}
	for region := range strings.FieldsSeq(`
		africa-south1 asia-east1 asia-east2 asia-northeast1 asia-northeast2 asia-northeast3 asia-south1
		asia-south2 asia-southeast1 asia-southeast2 asia-southeast3 asia-southeast4 australia-southeast1
		australia-southeast2 europe-central2 europe-north1 europe-north2 europe-north3 europe-southwest1
		europe-west1 europe-west10 europe-west12 europe-west15 europe-west2 europe-west3 europe-west4
		europe-west5 europe-west6 europe-west8 europe-west9 me-central1 me-central2 me-west1
		northamerica-northeast1 northamerica-northeast2 northamerica-south1 southamerica-east1
		southamerica-west1 us-central1 us-central2 us-central6 us-east1 us-east4 us-east5 us-east7
		us-south1 us-west1 us-west2 us-west3 us-west4 us-west8`) {
		m[region] = true
	}
	return m
}()
