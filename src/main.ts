#!/usr/bin/env node
import { setFlagsFromString } from 'node:v8';
import { runProgram } from './cli/program.ts';

// Optimising undici's WebAssembly HTTP parser takes 30 MiB, and our replies are too short to repay it.
setFlagsFromString('--no-wasm-tier-up --no-wasm-dynamic-tiering');
// V8 would also let the heap grow fourfold between collections, and its young part to 200 MiB.
setFlagsFromString('--heap-growing-percent=50 --semi-space-growth-factor=1');

await runProgram(process.argv);
