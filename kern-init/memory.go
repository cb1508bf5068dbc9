package main

func trimMemory() {}
