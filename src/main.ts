#!/usr/bin/env node
import { setFlagsFromString } from 'node:v8';
import { runProgram } from './cli/program.ts';

// Optimising undici's WebAssembly HTTP parser takes 30 MiB, and our replies are too short to repay it.
setFlagsFromString('--no-wasm-tier-up --no-wasm-dynamic-tiering');
// It would also let the heap grow fourfold between collections, which on a large file or cluster is gigabytes.
setFlagsFromString('--heap-growing-percent=50');

await runProgram(process.argv);
