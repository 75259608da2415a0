// Package eci translates between pods and the container groups of Alibaba Cloud's
// Elastic Container Instance (API version 2018-08-08). It is pure.
//
// [Translate] turns a plan into a CreateContainerGroup request, whose typed form is a
// [GroupSpec], and [Observe] reads a group as DescribeContainerGroups shows it. Package
// eciclient makes the calls, and package ecitest stands in for the service. The program in
// the folder launcher confines containers where ECI's API can't.
//
// The package follows the API's documentation, and has not been run against the
// service. Where the documentation leaves a doubt, a finding with the code
// podbridge.CodeUnconfirmed says so.
package eci
