package eciclient

import (
	"errors"
	"slices"
	"strings"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/httpx"
)

// APIError is the cause of a *podbridge.Error that ECI answered with, for errors.As.
type APIError struct {
	StatusCode int
	// Code is ECI's error code, such as "OperationDenied.NoStock".
	Code string
	// RequestID is what Alibaba Cloud's support asks for.
	RequestID string
}

func (e *APIError) Error() string {
	if e.RequestID == "" {
		return e.Code
	}
	return e.Code + " (request " + e.RequestID + ")"
}

// hasCode reports whether ECI answered with one of the codes.
func hasCode(err error, codes ...string) bool {
	e, ok := errors.AsType[*APIError](err)
	return ok && slices.Contains(codes, e.Code)
}

// kindOf sorts ECI's error codes. The HTTP status alone misleads: throttling is a 400,
// a lack of stock a 403, and an unknown access key or image cache a 404.
func kindOf(code string, statusCode int) podbridge.Kind {
	family, _, _ := strings.Cut(code, ".")
	switch code {
	case "OperationDenied.NoStock", "Spot.NotMatched", "Zone.NotOnSale", "InvalidVSwitchId.IpNotEnough", "Throttling.Vcpu.PerDay":
		return podbridge.ErrNoCapacity
	}
	switch family {
	case "QuotaExceeded":
		return podbridge.ErrNoCapacity
	case "Throttling", "EipPurchaseFlowControl", "OperationConflict", "IdempotentProcessing", "SignatureNonceUsed":
		return podbridge.ErrTransient
	case "InvalidAccessKeyId", "InvalidSecurityToken", "SignatureDoesNotMatch", "IncompleteSignature", "InvalidTimeStamp", "Forbidden":
		return podbridge.ErrDenied
	}
	if kind := httpx.KindOfStatus(statusCode); kind != podbridge.ErrNotFound {
		return kind
	}
	return podbridge.ErrInvalid
}
