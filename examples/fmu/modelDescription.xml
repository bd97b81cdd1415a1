<?xml version="1.0" encoding="UTF-8"?>
<fmiModelDescription fmiVersion="2.0" modelName="Two tanks" guid="two-tanks-1">
  <CoSimulation modelIdentifier="tanks" canHandleVariableCommunicationStepSize="true"/>
  <ModelVariables>
    <ScalarVariable name="pump" valueReference="0" causality="input"><Real start="0" min="0" max="1"/></ScalarVariable>
    <ScalarVariable name="upper" valueReference="1" causality="output" initial="exact"><Real start="0"/></ScalarVariable>
    <ScalarVariable name="lower" valueReference="2" causality="output" initial="exact"><Real start="0"/></ScalarVariable>
  </ModelVariables>
  <ModelStructure>
    <Outputs><Unknown index="2"/><Unknown index="3"/></Outputs>
  </ModelStructure>
</fmiModelDescription>
