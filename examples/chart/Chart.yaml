apiVersion: v2
name: example
description: An OnDelete StatefulSet whose upgrades `helm upgrade --wait` really waits for
version: 0.1.0
