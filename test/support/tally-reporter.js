/** Ends the run with one plain line, and fails it if any test was skipped. */
export default class TallyReporter {
  constructor({ testNamePattern }) {
    this.filtered = Boolean(testNamePattern);
  }

  onRunComplete(
    _contexts,
    { numPassedTests, numFailedTests, numRuntimeErrorTestSuites, numPendingTests, numTodoTests },
  ) {
    this.skipped = this.filtered ? 0 : numPendingTests + numTodoTests;
    console.log(
      `${numPassedTests} passed, ${numFailedTests + numRuntimeErrorTestSuites + this.skipped} failed`,
    );
  }

  getLastError() {
    return this.skipped > 0 ? new Error(`${this.skipped} tests were skipped`) : undefined;
  }
}
