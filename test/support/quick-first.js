import Sequencer from '@jest/test-sequencer';

const needsCluster = ({ path }) => Number(path.includes('/test/lab/'));

/** Runs the tests that need no cluster before the others, so that most failures show within seconds. */
export default class QuickFirst extends Sequencer {
  async sort(tests) {
    return (await super.sort(tests)).sort((a, b) => needsCluster(a) - needsCluster(b));
  }
}
